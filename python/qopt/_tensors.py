"""The types of qopt-c/Runtime.h, and other libraries' tensors as NumPy arrays."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

ABI_VERSION = 1
MAX_RANK = 16
INVALID_INPUT = 1
OUT_OF_MEMORY = 3
BFLOAT16 = 10
# By QOptDType. NumPy has no bfloat16, so its bits are held in a uint16.
DTYPES = [np.dtype(code) for code in "? i1 u1 i2 u2 i4 u4 i8 u8 f2 u2 f4 f8".split()]  # noqa: SIM905


class CTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * MAX_RANK),
        ("owner", ctypes.c_void_p),
    )


class CTensorSpec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_int32),
        ("bits", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * MAX_RANK),
    )


class CModel(ctypes.Structure):
    _fields_ = (
        ("abi_version", ctypes.c_int32),
        ("num_inputs", ctypes.c_int32),
        ("num_results", ctypes.c_int32),
        ("name", ctypes.c_char_p),
        ("inputs", ctypes.POINTER(CTensorSpec)),
        ("results", ctypes.POINTER(CTensorSpec)),
    )


class _Loan:
    """Lends a tensor to NumPy, and releases it when no array refers to it any more."""

    def __init__(self, release: Any, tensor: CTensor) -> None:
        self._release = release
        self._tensor = CTensor.from_buffer_copy(tensor)
        tensor.owner = tensor.data = None
        self.__array_interface__ = {
            "version": 3,
            "data": (self._tensor.data, False),
            "shape": tuple(tensor.shape[: tensor.rank]),
            "typestr": DTYPES[tensor.dtype].str,
        }

    def __del__(self) -> None:
        self._release(ctypes.byref(self._tensor))


def take_array(tensor: CTensor, release: Any) -> NDArray[Any]:
    """Takes over the memory of `tensor`, without a copy."""
    return np.asarray(_Loan(release, tensor))


@dataclass(frozen=True)
class TensorSpec:
    """An input or a result. `name` may be empty, and an extent of None is dynamic."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]


def describe(model: CModel) -> tuple[tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
    """Returns the inputs and the results."""

    def read(spec: CTensorSpec) -> TensorSpec:
        shape = tuple(None if extent < 0 else extent for extent in spec.shape[: spec.rank])
        return TensorSpec(spec.name.decode(errors="replace"), DTYPES[spec.dtype], shape)

    return (
        tuple(map(read, model.inputs[: model.num_inputs])),
        tuple(map(read, model.results[: model.num_results])),
    )


def is_tensor(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__array__")


def as_array(value: Any, *, bfloat16_bits: bool = False) -> NDArray[Any]:
    """Views a tensor as an array. bfloat16 is widened to float32, unless its bits are asked for."""
    if hasattr(value, "requires_grad"):
        # PyTorch exports neither a tensor with a gradient nor, to NumPy, one of bfloat16.
        value = value.detach().cpu().resolve_neg()
        if str(value.dtype) == "torch.bfloat16":
            import torch

            value = value.view(torch.uint16) if bfloat16_bits else value.float()
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        array = np.asarray(value)
    else:
        try:
            array = np.from_dlpack(value)
        except (BufferError, RuntimeError):
            # It is on another device or of a type that NumPy lacks, so its owner must convert it.
            if not hasattr(value, "__array__"):
                raise
            array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        return array.view(np.uint16) if bfloat16_bits else array.astype(np.float32)
    return array
