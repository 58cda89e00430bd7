"""Makes calls of bridge.cc on PyTorch tensors. Those on the CPU run there, on `threads` threads."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

Tensor = Any

# The numbers of kernels::Operator and kernels::DType.
OPERATORS = {"sum": 0, "prod": 1, "max": 3, "logsumexp": 4, "recurrence": 5}
DTYPES = {"torch.uint8": 5, "torch.bfloat16": 10, "torch.float32": 11, "torch.float64": 12}

_library: ctypes.CDLL


def load(path: Path) -> None:
    global _library
    _library = ctypes.CDLL(str(path.resolve()))


def bind(name: str, *arguments: Any) -> Callable[[], None]:
    """Passes integers as 64 bits, tensors as their address, and None as a null pointer.

    They are converted once, so that a call costs no more Python than one of PyTorch's does.
    """
    words = [a.data_ptr() if hasattr(a, "data_ptr") else a for a in arguments]
    words = [ctypes.c_int64(word) if isinstance(word, int) else word for word in words]
    function = _library[name]
    function.restype = ctypes.c_char_p

    def call() -> None:
        if (error := function(*words)) is not None:
            raise RuntimeError(f"{name}: {error.decode()}")

    return call


def has(name: str) -> bool:
    return hasattr(_library, name)


def dtype_of(x: Tensor) -> int:
    return DTYPES[str(x.dtype)]


def scan(
    op: str,
    x: Tensor,
    axis: int,
    out: Tensor,
    *,
    indices: Tensor = None,
    coefficients: Tensor = None,
    offsets: Tensor = None,
    threads: int = 1,
) -> Callable[[], None]:
    shape = (ctypes.c_int64 * x.ndim)(*x.shape)
    offset_count = 0 if offsets is None else len(offsets)
    layout = (dtype_of(x), x.ndim, shape, axis)
    operands = (x, coefficients, offsets, offset_count, out, indices)
    return bind("UpsweepScan", 0 if x.is_cuda else threads, OPERATORS[op], *layout, *operands)


def histogram(
    pixels: Tensor,
    top: int,
    counts: Tensor,
    rest: Tensor,
    threads: int = 1,
    *,
    weights: Tensor = None,
    sums: Tensor = None,
) -> Callable[[], None]:
    """`pixels` is (n, channels), `counts` (channels, bins), and `rest` (channels, bins + 5)."""
    where = 0 if pixels.is_cuda else threads
    samples = (dtype_of(pixels), pixels, *pixels.shape)
    weighing = (0 if weights is None else dtype_of(weights), weights, sums)
    return bind("UpsweepHistogram", where, *samples, counts.shape[1], top, counts, rest, *weighing)
