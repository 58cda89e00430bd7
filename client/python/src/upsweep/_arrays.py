"""The caller's arrays, lists and tensors, seen as NumPy arrays, and results made to match."""

import functools
import math
import sys
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from upsweep._dtypes import Dtype, is_torch, parse_dtype
from upsweep._errors import InvalidArgumentError

Array = npt.NDArray[Any]
Shape = tuple[int, ...]


def widen(array: Array, dtype: Dtype) -> Array:
    """Numbers that NumPy can compute with: bfloat16's bits become float32."""
    if dtype is not Dtype.BF16:
        return array
    bits = array.astype(np.uint32)
    bits <<= np.uint32(16)
    return bits.view(np.float32)


@dataclass(frozen=True)
class Kind:
    """What the caller holds numbers in."""

    library: Literal["numpy", "list", "torch"] = "numpy"
    torch_device: Any = "cpu"

    def wrap(self, array: Array, dtype: Dtype) -> Any:
        if self.library == "torch":
            torch = sys.modules["torch"]
            if dtype is Dtype.BF16:
                tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
            else:
                tensor = torch.from_numpy(array)
            return tensor.to(self.torch_device)
        if self.library == "list":
            return widen(array, dtype).tolist()
        if dtype is Dtype.BF16 and "ml_dtypes" in sys.modules:
            return array.view(sys.modules["ml_dtypes"].bfloat16)
        return widen(array, dtype)


@dataclass(frozen=True, eq=False)
class HostArray:
    """Elements in this process, in any layout and byte order."""

    array: Array
    dtype: Dtype
    kind: Kind = Kind()

    @property
    def shape(self) -> Shape:
        return self.array.shape


def _host_tensor(name: str, tensor: Any) -> HostArray:
    if tensor.requires_grad:
        raise InvalidArgumentError(
            f"{name}: the tensor requires grad, and Upsweep computes no gradients; detach() it"
        )
    dtype, kind = parse_dtype(tensor.dtype), Kind("torch", tensor.device)
    tensor = tensor.cpu().resolve_neg()
    if dtype is Dtype.BF16:
        bits = tensor.view(sys.modules["torch"].int16).numpy()
        return HostArray(bits.view(np.uint16), dtype, kind)
    return HostArray(tensor.numpy(), dtype, kind)


def _from_list(name: str, numbers: Any) -> Array:
    array = np.asarray(numbers)
    # NumPy rounds to floats a list of integers of which only some need uint64.
    if array.dtype == np.float64 and array.max(initial=0) >= 2.0**63:
        exact = np.asarray(numbers, object)
        if all(isinstance(number, int) for number in exact.flat):
            if array.min() < 0:
                raise InvalidArgumentError(f"{name}: neither int64 nor uint64 holds its integers")
            return exact.astype(np.uint64)
    return array


def host_array(name: str, thing: Any) -> HostArray:
    """Copies only lists, and tensors on another device."""
    if is_torch(thing):
        return _host_tensor(name, thing)
    if hasattr(thing, "filled") and np.ma.is_masked(thing):
        raise InvalidArgumentError(f"{name}: the mask would be ignored; pass its filled() values")
    is_plain = type(thing) in (list, tuple, range, bool, int, float)
    array = _from_list(name, thing) if is_plain else np.asarray(thing)
    try:
        dtype = parse_dtype(array.dtype)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    return HostArray(
        array.view(np.uint16) if dtype is Dtype.BF16 else array,
        dtype,
        Kind("list" if is_plain else "numpy"),
    )


class HostOutput:
    """Takes a result in this process: in `out`, or else in a new array of the given kind."""

    def __init__(self, dtype: Dtype, shape: Shape, kind: Kind, out: Any = None) -> None:
        self.dtype, self.shape = dtype, shape
        self.nbytes = math.prod(shape) * dtype.storage.itemsize
        self._kind, self._out = kind, out
        # The elements of `out`, if they are on this host.
        self.given: Array | None = None
        if out is None:
            return
        if is_torch(out) and (out.requires_grad or out.device.type == "cpu"):
            self.given = _host_tensor("out", out).array
            if out.is_neg():
                raise InvalidArgumentError("out: it is a negated view")
        elif isinstance(out, np.ndarray):
            self.given = host_array("out", out).array
        if self.given is not None and not _is_writable(self.given):
            raise InvalidArgumentError("out: it is read-only, or a broadcast view")

    @functools.cached_property
    def array(self) -> Array:
        """Allocated late, so that a call that the server refuses costs no memory."""
        return np.empty(self.shape, self.dtype.storage) if self.given is None else self.given

    def finish(self) -> Any:
        """What the caller gets."""
        if self._out is None:
            return self._kind.wrap(self.array, self.dtype)
        if self.given is None:
            self._out.copy_(Kind("torch").wrap(self.array, self.dtype))
        elif is_torch(self._out) and not self._out.is_inference():
            # Autograd must learn that a tensor which it may have saved has changed.
            sys.modules["torch"].autograd.graph.increment_version(self._out)
        return self._out


def _is_writable(array: Array) -> bool:
    repeats = any(n > 1 and step == 0 for n, step in zip(array.shape, array.strides, strict=True))
    return array.flags.writeable and not (repeats and array.size > 0)


def address_of(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address
