"""Upsweep's kernels as PyTorch operators, in this process and with the server's bits.

    import upsweep.torch as ut

    h = ut.recurrence(x, a, dim=1)

docs/torch.md is the manual, and docs/numerics.md has the rules of each option.
"""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, TypedDict, Unpack

import torch
from torch import Tensor

from upsweep._library import (
    EWMA,
    INCLUDE_INITIAL,
    LOGSUMEXP,
    MAX,
    METHODS,
    MIN,
    PROD,
    RECURRENCE,
    SUM,
    UNIT_BINS,
)
from upsweep.torch import _gradients, _scan, _summaries
from upsweep.torch._operator import are_plain, refuse_gradient
from upsweep.torch._term import term

__all__ = [
    "Extrema",
    "Histogram",
    "bincount",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "ewma",
    "histogram",
    "logcumsumexp",
    "quantile",
    "recurrence",
]


class Extrema(NamedTuple):
    values: Tensor
    indices: Tensor


class Histogram(NamedTuple):
    hist: Tensor
    edges: Tensor


class ScanOptions(TypedDict, total=False):
    dtype: torch.dtype | None
    init: Tensor | float | None
    offsets: Tensor | Sequence[int] | None
    resets: Tensor | None
    reverse: bool
    exclusive: bool
    include_initial: bool
    skip_nan: bool
    wrap: bool


def cumsum(x: Tensor, dim: int, **options: Unpack[ScanOptions]) -> Tensor:
    """The running sum. That of integers is int64, and an overflow is an error unless `wrap`."""
    return _run_scan(SUM, x, dim, options)[0]


def cumprod(x: Tensor, dim: int, **options: Unpack[ScanOptions]) -> Tensor:
    """The running product, with the same rule for integers."""
    return _run_scan(PROD, x, dim, options)[0]


def cummax(x: Tensor, dim: int, **options: Unpack[ScanOptions]) -> Extrema:
    """The running maximum, and where it came from: on a tie the later element, or -1 for `init`."""
    return Extrema(*_run_scan(MAX, x, dim, options))


def cummin(x: Tensor, dim: int, **options: Unpack[ScanOptions]) -> Extrema:
    """As `cummax`."""
    return Extrema(*_run_scan(MIN, x, dim, options))


def logcumsumexp(x: Tensor, dim: int, **options: Unpack[ScanOptions]) -> Tensor:
    """The logarithm of the running sum of exponentials. It never decreases."""
    return _run_scan(LOGSUMEXP, x, dim, options)[0]


def recurrence(x: Tensor, a: Tensor | float, dim: int, **options: Unpack[ScanOptions]) -> Tensor:
    """h[i] = a[i] * h[i-1] + x[i], where `a` is a number or broadcasts to x."""
    if isinstance(a, Tensor):
        return _run_scan(RECURRENCE, x, dim, options, a)[0]
    return _run_scan(RECURRENCE, x, dim, options, None, _number("a", a))[0]


def ewma(
    x: Tensor, alpha: float, dim: int, *, adjust: bool = False, **options: Unpack[ScanOptions]
) -> Tensor:
    """The moving average y[i] = (1 - alpha) * y[i-1] + alpha * x[i], as in pandas."""
    return _run_scan(EWMA, x, dim, options, None, _number("alpha", alpha), adjust)[0]


def histogram(
    x: Tensor,
    bins: int | Tensor | Sequence[float] = 10,
    range: tuple[float, float] | None = None,
    *,
    weights: Tensor | None = None,
    density: bool = False,
    half_open: bool = False,
    absolute: bool = False,
    per_row: bool = False,
) -> Histogram:
    """As numpy.histogram. Counts are int64; sums of weights, densities and edges are float64."""
    _check_samples(x, weights)
    edges = None
    if isinstance(bins, Real | str | torch.SymInt):
        bins = _integer("bins", bins)
    else:
        edges = _list("bins", bins, torch.float64)
        if range is not None or edges.ndim != 1:
            raise RuntimeError("upsweep: bins: edges must have one axis, and go without a range")
        bins = edges.shape[0] - 1
    if range is not None and len(range) != 2:
        raise RuntimeError("upsweep: range must be two numbers")
    low, high = (0.0, 0.0) if range is None else (_number("range", end) for end in range)
    flags = _bits(half_open, absolute, per_row, range is not None)
    hist, edges, _ = _summaries.histogram(x.detach(), weights, edges, bins, flags, low, high)
    if density:
        hist = hist / edges.diff() / cumsum(hist, -1, dtype=torch.float64)[..., -1:]
    return Histogram(hist, edges)


def bincount(
    x: Tensor,
    weights: Tensor | None = None,
    minlength: int = 0,
    *,
    length: int | None = None,
    per_row: bool = False,
) -> Tensor:
    """As torch.bincount. `length` fixes the bins and leaves out other samples, and saves a wait."""
    _check_samples(x, weights)
    if x.is_floating_point() or x.is_complex() or not (per_row or x.ndim == 1):
        raise RuntimeError("upsweep: x must hold integers, on one axis unless per_row")
    name, bins = ("minlength", minlength) if length is None else ("length", length)
    if (bins := _integer(name, bins)) < 0:
        raise RuntimeError(f"upsweep: {name} must not be negative")
    if length is None and x.numel():
        comparable = x if x.dtype.is_signed or x.element_size() == 1 else x.long()
        least, most = torch.stack(comparable.aminmax()).long().tolist()
        torch._check(
            least >= 0, lambda: "upsweep: x must not be negative, unless there is a length"
        )
        bins = max(most + 1, bins)
    flags = UNIT_BINS | _bits(False, False, per_row)
    hist, _, _ = _summaries.histogram(x, weights, None, max(bins, 1), flags, 0.0, 0.0)
    return hist.narrow(-1, 0, bins)


def quantile(
    x: Tensor,
    q: Tensor | float | Sequence[float],
    dim: int | None = None,
    keepdim: bool = False,
    *,
    method: str = "linear",
    weights: Tensor | None = None,
    skip_nan: bool = False,
) -> Tensor:
    """As numpy.quantile, and exact. Only the method "inverted_cdf" takes weights."""
    _check_samples(x, weights)
    refuse_gradient("x", x)
    if method not in METHODS:
        raise RuntimeError(f"upsweep: method: {method!r} is none of {METHODS}")
    if isinstance(q, Real) and 0 <= float(q) <= 1:  # A CUDA graph can replay this.
        q = x.new_full((), float(q), dtype=torch.float64)
    shares = _list("q", q, torch.float64)
    if shares.ndim > 1:
        raise RuntimeError("upsweep: q must be a number, or have one axis")
    kept = [1] * x.ndim
    if dim is None or x.ndim == 0:
        if weights is not None and weights.shape == x.shape:
            weights = weights.reshape(-1)
        x, dim = x.reshape(-1), _axis(dim or 0, 1)
    else:
        dim = _axis(dim, x.ndim)
        kept = [*x.shape[:dim], 1, *x.shape[dim + 1 :]]
    number = METHODS.index(method)
    found = _summaries.quantile(x, shares.reshape(-1), weights, dim, number, bool(_bits(skip_nan)))
    return found.reshape((*shares.shape, *(kept if keepdim else found.shape[1:])))


def _run_scan(
    op: int,
    x: Tensor,
    dim: int,
    options: ScanOptions,
    coefficients: Tensor | None = None,
    parameter: float = 0.0,
    adjust: bool = False,
) -> tuple[Tensor, Any]:
    """Most of a small scan's time is spent in Python, so the usual ones leave early."""
    if not isinstance(x, Tensor):
        raise TypeError(f"x must be a Tensor, not {type(x).__name__}")
    flags, dtype, others = 0, x.dtype, None
    if options or adjust is not False or not dtype.is_floating_point:
        flags, dtype, others = _read_options(op, dtype, adjust, **options)
    rank = x.ndim
    if type(dim) is not int or not 0 <= dim < rank:
        dim = _axis(dim, rank or 1)
    if rank and others is None:
        if coefficients is None:
            if not x.requires_grad and are_plain(x):
                return _scan.run(x, None, None, None, None, op, dim, flags, parameter, dtype)
        elif _gradients.is_plain_recurrence(x, coefficients, flags, dtype):
            return _gradients.plain_recurrence(x, coefficients, dim, flags), None

    init, offsets, resets = others or (None, None, None)
    if isinstance(init, Real):
        init = _start_value(init, op, x, dtype)
    coefficients = None if coefficients is None else _beside("a", coefficients, x)
    init = None if init is None else _beside("init", init, x)
    offsets = None if offsets is None else _list("offsets", offsets, torch.int64)
    resets = None if resets is None else _beside("resets", resets, x).detach()
    values, indices = _scan.scan(
        x if rank else x[None],
        coefficients,
        init,
        offsets,
        resets,
        op,
        dim,
        flags,
        parameter,
        dtype,
    )
    if rank or flags & INCLUDE_INITIAL:
        return values, indices
    return values[0], indices[0] if op in (MIN, MAX) else None


def _read_options(
    op: int,
    given: torch.dtype,
    adjust: bool,
    /,
    *,
    dtype: torch.dtype | None = None,
    init: Any = None,
    offsets: Any = None,
    resets: Any = None,
    reverse: bool = False,
    exclusive: bool = False,
    include_initial: bool = False,
    skip_nan: bool = False,
    wrap: bool = False,
) -> tuple[int, torch.dtype, tuple[Any, Any, Any] | None]:
    """The flags, the result's type, and `init`, `offsets` and `resets` if there is any of them."""
    if dtype is None:
        dtype = given
        if not dtype.is_floating_point and op not in (MIN, MAX):
            widest = torch.uint64 if dtype == torch.uint64 else torch.int64
            dtype = widest if op in (SUM, PROD) else torch.float64
    elif not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype must be a torch.dtype, not {dtype!r}")
    flags = _bits(reverse, exclusive, include_initial, skip_nan, wrap, adjust)
    return flags, dtype, None if init is offsets is resets is None else (init, offsets, resets)


def _start_value(init: Any, op: int, x: Tensor, dtype: torch.dtype) -> Tensor:
    """A number in the accumulator's type."""
    if dtype.is_floating_point:
        return x.new_full((), float(init), dtype=torch.float64)
    is_unsigned = (x.dtype if op in (MIN, MAX) else dtype) == torch.uint64
    wide, least = (torch.uint64, 0) if is_unsigned else (torch.int64, -(2**63))
    if init % 1 != 0 or not least <= int(init) < least + 2**64:
        raise RuntimeError(f"upsweep: init: {wide} cannot hold {init}")
    return x.new_full((), int(init), dtype=wide)


def _bits(*flags: bool) -> int:
    bits = 0
    for place, flag in enumerate(flags):
        if flag is True:
            bits |= 1 << place
        elif flag is not False:
            raise TypeError(f"an option that must be True or False is {flag!r}")
    return bits


def _axis(dim: int, rank: int) -> int:
    if type(dim) is not int:
        dim = _integer("dim", dim)
    if not -rank <= dim < rank:
        raise IndexError(f"dim {dim} is out of range; it must be from {-rank} to {rank - 1}")
    return dim % rank


def _integer(name: str, value: Any) -> Any:
    if type(value) is int or isinstance(value, torch.SymInt):
        return value
    if not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not a {type(value).__name__}")
    return int(value)


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real | torch.SymInt | torch.SymFloat):
        raise TypeError(f"{name} must be a number, not a {type(value).__name__}")
    return float(value)


def _beside(name: str, operand: Any, x: Tensor) -> Tensor:
    """As in PyTorch, a tensor of no axes may come from the CPU."""
    if not isinstance(operand, Tensor):
        raise TypeError(f"{name} must be a Tensor, not {type(operand).__name__}")
    if operand.is_cpu and operand.ndim == 0:
        # CUDA has read pageable memory by the time that it returns.
        return operand.to(x.device, non_blocking=True)
    return operand


def _list(name: str, values: Any, dtype: torch.dtype) -> Tensor:
    if not isinstance(values, Tensor):
        exact = dtype if dtype.is_floating_point else None
        values = torch.tensor(values, dtype=exact, device="cpu")
    if values.is_floating_point() and not dtype.is_floating_point:
        raise TypeError(f"{name} must hold integers")
    refuse_gradient(name, values)
    if values.is_floating_point() and values.dtype != dtype:
        return term(values, None, dtype)  # PyTorch's cast may flush subnormals.
    return values.to(dtype)


def _check_samples(x: Any, weights: Any) -> None:
    if not isinstance(x, Tensor) or not (weights is None or isinstance(weights, Tensor)):
        raise TypeError("x and weights must be Tensors")
    refuse_gradient("weights", weights)
