"""Whether arrays have elements in common: in memory, or in a file that both map."""

import mmap
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from upsweep._arrays import Array, address_of


def _map_under(array: Any) -> "np.memmap[Any, Any] | None":
    while (base := getattr(array, "base", None)) is not None:
        if isinstance(base, mmap.mmap) and isinstance(array, np.memmap):
            return array
        array = base
    return None


def _file_of(mapped: "np.memmap[Any, Any]") -> tuple[int, int] | None:
    """None for a file that has no name, or has lost it."""
    try:
        status = Path(mapped.filename).stat() if mapped.filename else None
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status else None


def _address_beside(first: Array, second: Array, *, nameless_are_one: bool = True) -> int:
    """Where `second` would lie, if it came from the same map of their file as `first`."""
    address, ours, theirs = address_of(second), _map_under(first), _map_under(second)
    if ours is None or theirs is None:
        return address
    file = _file_of(ours)
    if file != _file_of(theirs) or not (file or nameless_are_one):
        return address
    return address + (address_of(ours) - ours.offset) - (address_of(theirs) - theirs.offset)


def _moved(array: Array, address: int) -> Array:
    """For comparing addresses alone: nothing need be mapped there."""
    interface = array.__array_interface__ | {"data": (address, True)}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def may_share(first: Array, second: Array) -> bool:
    return np.may_share_memory(first, _moved(second, _address_beside(first, second)))


def surely_share(first: Array, second: Array) -> bool:
    address = _address_beside(first, second, nameless_are_one=False)
    return np.shares_memory(first, _moved(second, address))


def coincide(first: Array, second: Array) -> bool:
    """Whether each element lies on its counterpart."""
    layouts = {(array.itemsize, array.shape, array.strides) for array in (first, second)}
    return len(layouts) == 1 and address_of(first) == _address_beside(first, second)
