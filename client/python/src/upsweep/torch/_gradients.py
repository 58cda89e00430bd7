"""The scans' gradients, from operators that have gradients too.

A step makes y[i] from y[i-1] and x[i]. If it carries a share c[i] of a change in y[i-1] on, the
running values' gradient is the reverse recurrence `flow[i] = grad[i] + c[i+1] * flow[i+1]`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from upsweep._library import (
    ADJUST,
    EWMA,
    EXCLUSIVE,
    INCLUDE_INITIAL,
    LAGGED,
    LOGSUMEXP,
    MAX,
    MIN,
    PROD,
    RECURRENCE,
    REVERSE,
    SKIP_NAN,
    SUM,
)
from upsweep.torch._library import GRADIENTS, SCAN
from upsweep.torch._lines import Lines, add, sum_to
from upsweep.torch._operator import apply_of, are_plain, can_record, is_profiled
from upsweep.torch._scan import Arguments, scan
from upsweep.torch._term import term

_WIDE = torch.float64


class _Case(NamedTuple):
    """An inclusive scan. Its operands have the identity in the place of what is left out."""

    lines: Lines
    arguments: Arguments
    y: Tensor
    indices: Tensor
    grad: Tensor
    # Of x's gradient, before it is rounded to x's type.
    dtype: torch.dtype


class _Found(NamedTuple):
    """The other two are computed only if they are wanted."""

    x: Tensor
    # At the starts.
    init: Callable[[], Tensor]
    coefficients: Callable[[], Tensor] | None = None


def _carried(lines: Lines, flow: Tensor, shares: Tensor) -> Callable[[], Tensor]:
    return lambda: term(lines.at_starts(shares), lines.at_starts(flow), _WIDE)


def _sum(case: _Case) -> _Found:
    flow = case.lines.scan(SUM, case.grad, case.dtype, backwards=True)
    return _Found(flow, lambda: case.lines.at_starts(flow))


def _prod(case: _Case) -> _Found:
    """Nothing is divided, so it is right at zeros."""
    lines, a = case.lines, case.arguments
    flow = lines.adjoint(case.grad, a.x, _WIDE)
    start = 1.0 if a.init is None else a.init
    return _Found(lines.times_earlier(flow, case.y, start, case.dtype), _carried(lines, flow, a.x))


def _extreme(case: _Case) -> _Found:
    lines = case.lines
    passed = case.indices != lines.own_indices()
    flow = lines.adjoint(case.grad, passed, case.dtype)
    return _Found(flow.masked_fill(passed, 0), _carried(lines, flow, passed))


def _logsumexp(case: _Case) -> _Found:
    lines, a, y = case.lines, case.arguments, case.y
    onward = term(y, None, _WIDE, exponent=y, dim=a.dim, lag=lines.step)
    flow = lines.scan(RECURRENCE, case.grad, _WIDE, onward, backwards=True)

    def for_init() -> Tensor:
        init = lines.init_at_starts(a.init)
        return term(lines.at_starts(y), lines.at_starts(flow), _WIDE, exponent=init)

    return _Found(term(y, flow, case.dtype, exponent=a.x), for_init)


def _recurrence(case: _Case) -> _Found:
    lines, a = case.lines, case.arguments
    if a.coefficients is None:
        flow = lines.scan(RECURRENCE, case.grad, case.dtype, a.parameter, backwards=True)
        return _Found(
            flow, lambda: _carried(lines, flow, flow.new_full((), a.parameter, dtype=_WIDE))()
        )
    dtype = torch.promote_types(a.coefficients.dtype, case.dtype)
    if a.flags & LAGGED:  # It has no init.
        flow = lines.scan(RECURRENCE, case.grad, case.dtype, a.coefficients, backwards=True)
        return _Found(flow, lambda: flow, lambda: lines.later(flow, dtype, case.y))
    flow = lines.adjoint(case.grad, a.coefficients, case.dtype)
    start = 0.0 if a.init is None else a.init
    return _Found(
        flow,
        _carried(lines, flow, a.coefficients),
        lambda: lines.times_earlier(flow, case.y, start, dtype),
    )


def _ewma(case: _Case) -> _Found:
    """A value's share of the mean follows from the weight that is left of the earlier ones."""
    lines, a = case.lines, case.arguments
    decay, adjusts = 1 - a.parameter, a.flags & ADJUST
    present = a.x.isfinite()
    decays = torch.full_like(present, 1 if a.flags & SKIP_NAN else decay, dtype=_WIDE)
    decays = decays.masked_fill(present, decay if adjusts else 0)
    started = None if a.init is None else a.init.isfinite().to(_WIDE) * decay
    left = lines.scan(
        RECURRENCE, present.to(_WIDE) * decay, _WIDE, decays, flags=EXCLUSIVE, init=started
    )
    left = left.where(left > 1e-300, 0)  # PyTorch's division may flush subnormals.
    own = torch.full_like(left, 1 if adjusts else a.parameter)
    kept = (left / (own + left)).where(present, 1)
    flow = lines.adjoint(case.grad, kept, _WIDE)
    return _Found(
        term((own / (own + left)).where(present, 0), flow, case.dtype), _carried(lines, flow, kept)
    )


# Each operator's rule, and what stands in for an element that skip_nan leaves out.
_RULES: dict[int, tuple[Callable[[_Case], _Found], float | None]] = {
    SUM: (_sum, 0),
    PROD: (_prod, 1),
    MIN: (_extreme, None),
    MAX: (_extreme, None),
    LOGSUMEXP: (_logsumexp, -math.inf),
    RECURRENCE: (_recurrence, 0),
    EWMA: (_ewma, None),
}


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    """Saves no more than the rule reads, so that the rest may be freed, or changed in place."""
    a = Arguments(*inputs)
    reads_y = a.op in (PROD, LOGSUMEXP) or a.coefficients is not None
    is_shifted = a.flags & (EXCLUSIVE | INCLUDE_INITIAL)
    reads_x = (
        a.op in (PROD, LOGSUMEXP, EWMA)
        or a.flags & SKIP_NAN
        or (is_shifted and (reads_y or a.op in (MIN, MAX)))
    )
    y = output[0] if reads_y and not is_shifted else None
    indices = output[1] if a.op in (MIN, MAX) else None
    ctx.save_for_backward(a.x if reads_x else None, *a[1:5], y, indices)
    ctx.options, ctx.x_type = a[5:], a.x.dtype
    ctx.set_materialize_grads(False)


def _leave_out(lines: Lines, a: Arguments, identity: float) -> tuple[Arguments, Tensor | None]:
    """Replaces the steps that no result depends on, where a NaN would spread to other gradients."""
    multiplies = a.op in (PROD, LOGSUMEXP) or a.coefficients is not None
    skipped, factors = lines.ends() if a.flags & EXCLUSIVE and multiplies else None, a.coefficients
    if a.flags & SKIP_NAN:
        if a.op == RECURRENCE and factors is None:
            factors = a.x.new_full((), a.parameter, dtype=_WIDE)
        missing = a.x.isnan() if factors is None else a.x.isnan() | factors.isnan()
        skipped = missing if skipped is None else skipped | missing
    if skipped is None:
        return a, None
    factors = None if factors is None else factors.where(~skipped, 1)
    return a._replace(x=a.x.masked_fill(skipped, identity), coefficients=factors), skipped


def _in_one_pass(a: Arguments, y: Tensor, grad: Tensor) -> tuple[Tensor, Tensor] | None:
    """Both gradients of a plain recurrence, with the bits that its rule gives."""
    factors = a.coefficients
    if factors is None or a.flags & ~REVERSE or not (a.init is a.offsets is a.resets is None):
        return None
    if torch.is_grad_enabled() or factors.dtype != y.dtype or not are_plain(grad, factors, y):
        return None
    y = y.contiguous()
    flow, products = torch.empty_like(y), torch.empty_like(y)
    GRADIENTS((a.dim, a.flags), grad, factors, y, flow, products)
    return flow, products if factors.shape == y.shape else sum_to(products, factors)


def _backward(ctx: Any, grad: Tensor | None, _: Any) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * len(Arguments._fields)
    *operands, y, indices = ctx.saved_tensors
    given = a = Arguments(*operands, *ctx.options)
    wants_x, wants_coefficients, wants_init = ctx.needs_input_grad[:3]
    if wants_coefficients and ctx.x_type == a.dtype and (both := _in_one_pass(a, y, grad)):
        return *both, *(None,) * 8
    lines, direct = Lines(grad, a), None  # `direct` is for the start values that are results.
    if a.flags & INCLUDE_INITIAL:
        shape = list(grad.shape)
        shape[a.dim] -= 1 if a.offsets is None else a.offsets.shape[0] - 1
        lines = Lines(grad.new_empty(()).expand(shape), a)
        grad, direct = lines.without_initial(grad)
    if grad.numel() == 0:
        nothing = [torch.zeros_like(each) if each is not None else None for each in a[1:3]]
        if wants_init and direct is not None:
            nothing[1] = lines.sum_for_init(direct, a.init)
        return grad.to(ctx.x_type) if wants_x else None, *nothing, *(None,) * 7
    if a.flags & EXCLUSIVE:
        direct = lines.at_starts(grad) if wants_init else None
        grad = lines.later(grad, grad.dtype)

    rule, identity = _RULES[a.op]
    skipped = None
    if identity is not None:
        a, skipped = _leave_out(lines, a, identity)
    if a.flags & (EXCLUSIVE | INCLUDE_INITIAL) and a.x is not None and a.op not in (SUM, EWMA):
        y, indices = scan(*a._replace(flags=a.flags & ~(EXCLUSIVE | INCLUDE_INITIAL)))
    dtype = ctx.x_type if ctx.x_type.is_floating_point else _WIDE
    if a.coefficients is not None or a.init is not None:  # Their gradients are made from x's.
        dtype = torch.promote_types(dtype, grad.dtype)
    found = rule(_Case(lines, a, y, indices, grad, dtype))

    def unless_skipped(x: Tensor) -> Tensor:
        return x if skipped is None else x.masked_fill(skipped, 0)

    for_x = for_coefficients = for_init = None
    if wants_x:
        for_x = unless_skipped(found.x if dtype == ctx.x_type else term(found.x, None, ctx.x_type))
    if wants_coefficients and found.coefficients:
        for_coefficients = sum_to(unless_skipped(found.coefficients()), given.coefficients)
    if wants_init:
        at_starts = found.init()
        at_starts = at_starts if direct is None else add(at_starts, direct)
        for_init = lines.sum_for_init(at_starts, a.init)
    return for_x, for_coefficients, for_init, *(None,) * 7


scan.differentiate(_keep, _backward)


class _PlainRecurrence(torch.autograd.Function):  # type: ignore[misc]
    """A linear RNN's scan, in less Python than `scan` takes.

    It must save the tensors that `_keep` does, as a checkpoint may run one and then the other.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, factors: Tensor, dim: int, flags: int) -> Tensor:
        y = torch.empty_like(x, memory_format=torch.contiguous_format)
        SCAN((RECURRENCE, dim, flags, 0.0), x, factors, None, None, None, y, None)
        ctx.save_for_backward(None, factors, None, None, None, y, None)
        ctx.options, ctx.x_type = (RECURRENCE, dim, flags, 0.0, y.dtype), y.dtype
        ctx.set_materialize_grads(False)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        return _backward(ctx, grad, None)[:4]


plain_recurrence = apply_of(_PlainRecurrence)


def is_plain_recurrence(x: Tensor, factors: Tensor, flags: int, dtype: torch.dtype) -> bool:
    return (
        not flags & ~REVERSE
        and factors.requires_grad
        and x.dtype is factors.dtype is dtype
        and factors.ndim > 0
        and are_plain(x, factors)
        and can_record()
        and not is_profiled()
    )
