"""Checks of Upsweep's scans that are quick at any size: each result must follow from the last."""

import torch

from peers.bridge import Tensor


def check_scan(
    op: str,
    x: Tensor,
    axis: int,
    out: Tensor,
    *,
    indices: Tensor = None,
    coefficients: Tensor = None,
    offsets: Tensor = None,
) -> None:
    starts = torch.zeros(x.shape[axis], dtype=torch.bool, device=x.device)
    starts[0 if offsets is None else offsets[offsets < len(starts)]] = True
    along = [-1 if i == axis else 1 for i in range(x.ndim)]
    starts = starts.reshape(along)
    before = out.roll(1, axis).double()
    element = x.double()
    if op == "sum":
        expected = before + element
    elif op == "prod":
        expected = before * element
    elif op == "logsumexp":
        expected = torch.logaddexp(before, element)
    elif op == "recurrence":
        expected = coefficients * before + element
    else:
        expected = torch.maximum(before, element)
        own = torch.arange(x.shape[axis], device=x.device).reshape(along)
        taken = torch.where(starts | (element >= before), own, indices.roll(1, axis))
        if not torch.equal(indices, taken):
            raise AssertionError("max: wrong indices")
    expected = torch.where(starts, element, expected)
    scale = torch.maximum(before.abs_(), expected.abs()).clamp_(min=1)
    # Both results may be off, by up to 8 units for an f64 logsumexp.
    units = 0 if op == "max" else 16 if (op, x.dtype) == ("logsumexp", torch.float64) else 2
    tolerance = units * torch.finfo(x.dtype).eps
    if not bool(((out - expected).abs_() <= scale.mul_(tolerance)).all()):
        raise AssertionError(f"{op}: a result does not follow from the one before it")
