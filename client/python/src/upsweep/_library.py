"""Loads libupsweep, whose header is runtime/upsweep.h."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from upsweep._runtime import find

_INTERFACE = 2
INVALID, OVERFLOW, NO_MEMORY = 1, 2, 3

# As the header numbers them.
OPERATORS = ("sum", "prod", "min", "max", "logsumexp", "recurrence", "ewma")
SUM, PROD, MIN, MAX, LOGSUMEXP, RECURRENCE, EWMA = range(len(OPERATORS))
REVERSE, EXCLUSIVE, INCLUDE_INITIAL, SKIP_NAN, WRAP, ADJUST, LAGGED = (1 << bit for bit in range(7))
HALF_OPEN, ABSOLUTE, PER_ROW, HAS_RANGE, UNIT_BINS = (1 << bit for bit in range(5))
METHODS = ("linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf")

# So that nothing is allocated for a number that the library would refuse.
MOST_BINS = 1 << 26

# An UpsweepContext, in struct's notation.
CONTEXT = "PqPP"


@functools.cache
def load() -> ctypes.CDLL:
    """Its functions release the GIL."""
    try:
        library = ctypes.CDLL(str(find("libupsweep.so")))
    except FileNotFoundError as error:
        raise ImportError(str(error)) from None
    if library.UpsweepInterfaceVersion() != _INTERFACE:
        raise ImportError(f"{library._name} is from another version of Upsweep")
    library.UpsweepLastError.restype = ctypes.c_char_p
    return library


def allocator(allocate: Callable[[list[Any], int], int]) -> Any:
    """A context's `allocate`. Its owner is a list, which keeps the memory, or why there is none."""

    def guarded(held: list[Any], size: int) -> int | None:
        try:
            return allocate(held, size)
        except BaseException as error:  # It cannot pass through the library.
            held.append(error)
            return None

    callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_size_t)(guarded)
    return ctypes.cast(callback, ctypes.c_void_p)


def last_error(status: int, held: list[Any]) -> str:
    """Why this thread's call failed. If the allocator raised, this does so again."""
    if status == NO_MEMORY and held and isinstance(held[-1], BaseException):
        raise held.pop()
    return str(load().UpsweepLastError().decode())
