"""Copies between a run of an array's elements, counted in row-major order, and a flat buffer."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from upsweep._arrays import Array

# NumPy lets go of the GIL while it copies, and one thread manages a fraction of what memory can
# carry, above all into pages that are touched for the first time.
POOL = ThreadPoolExecutor(min(os.cpu_count() or 1, 12), thread_name_prefix="upsweep-copy")


def parts(array: Array, start: int, stop: int) -> Iterator[Array]:
    """Yields a few views that together hold the elements from `start` to `stop`, in order."""
    if array.flags.c_contiguous or array.ndim == 1:
        yield array.reshape(-1)[start:stop]
        return
    row = array.size // len(array)
    while start < stop:
        index, within = divmod(start, row)
        if within == 0 and stop - start >= row:
            count = (stop - start) // row * row
            yield array[index : index + count // row]
        else:
            count = min(stop - start, row - within)
            yield from parts(array[index], within, within + count)
        start += count


def _pairs(array: Array, start: int, flat: Array) -> Iterator[tuple[Array, Array]]:
    for part in parts(array, start, start + flat.size):
        yield part, flat[: part.size].reshape(part.shape)
        flat = flat[part.size :]


def gather(array: Array, start: int, flat: Array) -> None:
    for part, piece in _pairs(array, start, flat):
        piece[...] = part


def scatter(array: Array, start: int, flat: Array) -> None:
    for part, piece in _pairs(array, start, flat):
        part[...] = piece
