"""Turns a scan's arguments into a step, and works out its results' types and shapes."""

import math
import numbers
import operator
from typing import Any, Literal, get_args

import numpy as np

from upsweep._arrays import HostArray
from upsweep._dtypes import Dtype, parse_dtype
from upsweep._errors import InvalidArgumentError
from upsweep._graph import FieldPath, Operand, Result, Step, operand_of
from upsweep._options import check_choice
from upsweep.v1 import jobs_pb2, scan_pb2

Operator = Literal["sum", "prod", "min", "max", "logsumexp", "recurrence", "ewma"]


def _default_dtype(op: Operator, x: Operand) -> Dtype:
    if x.dtype.is_float or op in ("min", "max"):
        return x.dtype
    if op not in ("sum", "prod"):
        return Dtype.F64
    return Dtype.U64 if x.dtype.is_unsigned and x.kind.library != "torch" else Dtype.I64


def _axis_of(x: Operand, axis: int | None) -> int:
    rank = max(len(x.shape), 1)
    if axis is None and rank > 1:
        raise InvalidArgumentError(f"axis: it is required for shape {x.shape}")
    axis = operator.index(axis or 0)
    if not -rank <= axis < rank:
        raise InvalidArgumentError(f"axis: {axis} is out of range for shape {x.shape}")
    return axis % rank


def _coefficients(given: Any) -> Operand:
    operand = operand_of("coefficient", given)
    if isinstance(operand, HostArray) and not operand.dtype.is_float:
        return HostArray(operand.array.astype(np.float64), Dtype.F64)
    return operand


def scan_results(
    op: Operator,
    x: Operand,
    axis: int | None,
    dtype: Any,
    *,
    init: Any,
    offsets: Any,
    coefficient: Any,
    alpha: float | None,
    **flags: bool,
) -> dict[str, Result]:
    """Every result that the scan could give. It computes those that are used."""
    check_choice("op", op, get_args(Operator))
    axis = _axis_of(x, axis)
    dtype = _default_dtype(op, x) if dtype is None else parse_dtype(dtype)
    request = scan_pb2.ScanRequest(op=f"OPERATOR_{op.upper()}", axis=axis, dtype=dtype.wire)
    for name, value in flags.items():
        setattr(request, name, bool(value))
    if alpha is not None:
        request.alpha = alpha

    operands: dict[FieldPath, Operand] = {("input",): x}
    if isinstance(coefficient, numbers.Real):
        request.coefficient = float(coefficient)
    elif coefficient is not None:
        operands["coefficients",] = _coefficients(coefficient)
    if init is not None:
        operands["init",] = operand_of("init", init)

    shape = x.shape or (1,)
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
    segments, totals = 1, before + after
    if offsets is not None:
        operands["offsets",] = operand_of("offsets", offsets)
        segments = max(math.prod(operands["offsets",].shape) - 1, 0)
        totals = (*before, segments, *after)
    output = (*before, length + segments, *after) if request.include_initial else x.shape

    step = Step("scan", jobs_pb2.Step(scan=request), operands)
    return {
        "output": Result(step, "output", dtype, output, x.kind),
        "indices": Result(step, "indices", Dtype.I64, output, x.kind),
        "totals": Result(step, "totals", dtype, totals, x.kind),
    }
