"""Calls libupsweep with PyTorch's tensors, stream and allocator."""

import ctypes
import struct
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

from upsweep._library import CONTEXT, allocator, last_error, load

try:
    _LIBRARY = load()
except ImportError as error:
    raise ImportError(f"upsweep.torch: {error}") from None

# A managed tensor starts with its DLTensor.
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _allocate(held: list[Any], size: int) -> int:
    """`held` starts with the call's device."""
    held.append(memory := torch.UntypedStorage(size, device=held[0]))
    return int(memory.data_ptr())


_ALLOCATOR = allocator(_allocate)
_ALLOCATE = _ALLOCATOR.value


class Function:
    """Its structure has the context, then numbers in struct's notation, and then the tensors."""

    def __init__(self, name: str, numbers: str, tensors: int) -> None:
        self._run = _LIBRARY[name]
        self._pack = struct.Struct(f"{CONTEXT}{numbers}{tensors}P").pack

    def __call__(self, numbers: tuple[float, ...], *tensors: Any) -> None:
        """The first tensor decides the device, and others may be None."""
        device = tensors[0].device
        stream = 0
        if tensors[0].is_cuda:
            if device.index != torch._C._cuda_getDevice():
                with torch.cuda.device(device):
                    return self(numbers, *tensors)
            stream = torch._C._cuda_getCurrentRawStream(device.index)
        held = [device]
        addresses = []
        for tensor in tensors:
            if tensor is None:
                addresses.append(0)
            else:
                held.append(capsule := to_dlpack(tensor))
                addresses.append(_address_in(capsule, b"dltensor"))
        status = self._run(
            self._pack(stream, torch.get_num_threads(), _ALLOCATE, id(held), *numbers, *addresses)
        )
        if status:
            raise RuntimeError(f"upsweep: {last_error(status, held)}")


SCAN = Function("UpsweepRunScan", "qqqd", 7)
HISTOGRAM = Function("UpsweepRunHistogram", "qqdd", 8)
QUANTILE = Function("UpsweepRunQuantile", "qqq", 5)
TERM = Function("UpsweepRunTerm", "qqd", 4)
GRADIENTS = Function("UpsweepRunGradients", "qq", 5)
