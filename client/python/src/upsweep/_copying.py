"""Copies between a run of an array's elements, counted in row-major order, and a flat buffer."""

import functools
import os
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, ParamSpec, TypeVar

from upsweep._arrays import Array
from upsweep._pieces import Pieces

P = ParamSpec("P")
T = TypeVar("T")

_BLOCK_ELEMENTS = 1 << 20


class _Pool(Executor):
    """Unlike the standard one, it works after the main thread has returned."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._reset()
        # A forked child must not wait for threads that it lacks.
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._work, name="upsweep-copy", daemon=True).start()
        future: Future[T] = Future()
        self._tasks.put((future, functools.partial(fn, *args, **kwargs)))
        return future

    def _reset(self) -> None:
        self._tasks: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._unstarted = threading.Semaphore(self._size)

    def _work(self) -> None:
        while True:
            future, task = self._tasks.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(task())
                except BaseException as error:
                    future.set_exception(error)
            del future, task  # They hold the caller's arrays.


# NumPy lets go of the GIL while it copies, and one thread manages a fraction of what memory can
# carry, above all into pages that are touched for the first time.
POOL = _Pool(min(os.cpu_count() or 1, 12))


def parts(array: Array, start: int, stop: int) -> Iterator[Array]:
    """Yields a few views that together hold the elements from `start` to `stop`, in order."""
    if isinstance(array, Pieces):
        yield from array.parts(start, stop)
        return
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


def in_blocks(search: Callable[[Array, int], T], array: Array) -> list[T]:
    """Searches a whole array on many threads. Each search gets a view, and where that starts."""

    def block(start: int) -> list[T]:
        found = []
        for part in parts(array, start, min(start + _BLOCK_ELEMENTS, array.size)):
            found.append(search(part, start))
            start += part.size
        return found

    starts = range(0, array.size, _BLOCK_ELEMENTS)
    blocks = POOL.map(block, starts) if len(starts) > 1 else map(block, starts)
    return [each for found in blocks for each in found]


def _pairs(array: Array, start: int, flat: Array) -> list[tuple[Array, Array]]:
    if array.flags.c_contiguous:
        return [(array.reshape(-1)[start : start + flat.size], flat)]
    pairs = []
    for part in parts(array, start, start + flat.size):
        pairs.append((part, flat[: part.size].reshape(part.shape)))
        flat = flat[part.size :]
    return pairs


def gather(array: Array, start: int, flat: Array) -> None:
    for part, piece in _pairs(array, start, flat):
        piece[...] = part


def scatter(array: Array, start: int, flat: Array) -> None:
    for part, piece in _pairs(array, start, flat):
        part[...] = piece
