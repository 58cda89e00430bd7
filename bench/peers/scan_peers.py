"""The scans of other libraries, each as its users would call it."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import cupy
import jax
import jax.numpy as jnp
import torch

from peers import bridge, gpu
from peers.bridge import Tensor
from peers.timing import Row

TORCH = {
    "sum": torch.cumsum,
    "prod": torch.cumprod,
    "max": torch.cummax,
    "logsumexp": torch.logcumsumexp,
}
CUPY = {"sum": cupy.cumsum, "prod": cupy.cumprod}
SLOW_SECONDS = 0.1

_compiler = ThreadPoolExecutor()


def later_max(left: Any, right: Any) -> Any:
    takes = right[0] >= left[0]
    return jnp.where(takes, right[0], left[0]), jnp.where(takes, right[1], left[1])


def compose(left: Any, right: Any) -> Any:
    return left[0] * right[0], right[0] * left[1] + right[1]


def jax_scan(op: str, axis: int, x: Any, a: Any) -> Any:
    if op == "max":
        positions = jax.lax.broadcasted_iota(jnp.int32, x.shape, axis)
        return jax.lax.associative_scan(later_max, (x, positions), axis=axis)
    if op == "recurrence":
        return jax.lax.associative_scan(compose, (a, x), axis=axis)[1]
    plain = {"sum": jax.lax.cumsum, "prod": jax.lax.cumprod, "logsumexp": jax.lax.cumlogsumexp}
    return plain[op](x, axis)


def compile_jax(op: str, shape: tuple[int, ...], axis: int, dtype: str) -> "Future[Any]":
    """Starts compiling in the background, as each shape takes seconds."""
    like = jax.ShapeDtypeStruct(shape, jnp.dtype(dtype))
    return _compiler.submit(
        jax.jit(lambda x, a: jax_scan(op, axis, x, a)).lower(like, like).compile
    )


def time_torch(row: Row, op: str, x: Tensor, axis: int) -> None:
    part = x.narrow(axis, 0, max(x.shape[axis] // 16, 1)).contiguous()
    projected = 16 * gpu.seconds(lambda: TORCH[op](part, axis))
    if projected > SLOW_SECONDS and x.shape[axis] >= 1 << 16:
        row.peers["PyTorch"] = projected
        row.scaled.append("PyTorch")
    else:
        row.peers["PyTorch"] = gpu.seconds(lambda: TORCH[op](x, axis))


def time_eager(row: Row, op: str, x: Tensor, axis: int) -> None:
    if op == "sum" and x.ndim == 1:
        out = torch.empty_like(x)
        row.peers["CUB"] = gpu.seconds(bridge.bind("CubSum", bridge.dtype_of(x), x, len(x), out))
        if x.dtype == torch.float32 and bridge.has("CubRepeatableSum"):
            row.peers["CUB, run to run"] = gpu.seconds(
                bridge.bind("CubRepeatableSum", x, len(x), out)
            )
    if op in TORCH:
        time_torch(row, op, x, axis)
    if op in CUPY and x.dtype == torch.float32:
        array = cupy.from_dlpack(x)
        row.peers["CuPy"] = gpu.seconds(lambda: CUPY[op](array, axis))


def time_jax(row: Row, x: Tensor, a: Tensor, compiled: Any) -> None:
    operands = jax.dlpack.from_dlpack(x), jax.dlpack.from_dlpack(x if a is None else a)
    row.peers["JAX"] = gpu.seconds(lambda: compiled(*operands))
