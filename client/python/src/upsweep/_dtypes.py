"""The types of elements."""

import enum
import functools
import sys
from typing import Any

import numpy as np


class Dtype(enum.StrEnum):
    """Each is equal to its name in NumPy and PyTorch."""

    BOOL = "bool"
    I8 = "int8"
    I16 = "int16"
    I32 = "int32"
    I64 = "int64"
    U8 = "uint8"
    U16 = "uint16"
    U32 = "uint32"
    U64 = "uint64"
    F16 = "float16"
    BF16 = "bfloat16"
    F32 = "float32"
    F64 = "float64"

    @functools.cached_property
    def wire(self) -> str:
        return f"DTYPE_{self.name}"

    @functools.cached_property
    def storage(self) -> np.dtype[Any]:
        """How elements travel. NumPy has no bfloat16, so its bits are held as integers."""
        return np.dtype("uint16" if self is Dtype.BF16 else self.value).newbyteorder("<")

    @property
    def is_float(self) -> bool:
        return "float" in self

    @property
    def is_unsigned(self) -> bool:
        return self.startswith("uint")


def is_torch(thing: object) -> bool:
    """Whether it is one of PyTorch's tensors or types, without importing PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(thing, (torch.Tensor, torch.dtype))


def parse_dtype(spec: Any) -> Dtype:
    """Takes whatever NumPy or PyTorch takes as a type, and "bfloat16"."""
    if is_torch(spec):
        name = str(spec).removeprefix("torch.")
    elif isinstance(spec, str) and spec == Dtype.BF16:
        name = spec
    else:
        name = np.dtype(spec).name
    try:
        return Dtype(name)
    except ValueError:
        raise TypeError(f"the type {name} is none of {', '.join(Dtype)}") from None
