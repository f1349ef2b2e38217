"""Calls a compiled model with NumPy arrays or DLPack tensors."""

import ctypes
import functools
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from qopt._errors import ModelError, suggest
from qopt._job import Handle
from qopt._library import library
from qopt._tensors import (
    ABI_VERSION,
    BFLOAT16,
    DTYPES,
    INVALID_INPUT,
    MAX_RANK,
    OUT_OF_MEMORY,
    CModel,
    CTensor,
    TensorSpec,
    as_array,
    describe,
    take_array,
)

__all__ = ["BoundCall", "CompiledModel", "ModelError", "TensorSpec"]


def _convert(index: int, value: object, code: int) -> NDArray[Any]:
    """Returns `value` as dense elements of the QOptDType `code`, copying only if it must."""
    array, dtype = as_array(value, bfloat16_bits=code == BFLOAT16), DTYPES[code]
    if array.dtype != dtype:
        is_unsigned_twin = array.dtype.kind == "u" and array.itemsize == dtype.itemsize
        if code == BFLOAT16 and not is_unsigned_twin:
            raise ValueError(
                f"input {index}: expected bfloat16 or its bits as uint16, but got {array.dtype}"
            )
        if array.dtype.kind not in ("f" if dtype.kind == "f" else "biu"):
            raise ValueError(f"input {index}: expected {dtype} elements, but got {array.dtype}")
        converted = array.astype(dtype)
        # Up to 16 bits, a signless argument may hold unsigned codes or pixels.
        are_codes = is_unsigned_twin and dtype.kind == "i" and dtype.itemsize <= 2
        if dtype.kind != "f" and not are_codes and not np.array_equal(converted, array):
            raise ValueError(f"input {index}: the values do not fit in {dtype}")
        array = converted
    if array.ndim > MAX_RANK:
        raise ValueError(f"input {index}: rank {array.ndim} is over the limit of {MAX_RANK}")
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


class BoundCall:
    """A model with its inputs fixed, which `CompiledModel.bind` makes. Not for two threads at once.

    Calling it costs one foreign call and returns nothing. It reads the arrays as they are then,
    unless they had to be converted. `results` takes what the last call computed.
    """

    def __init__(self, model: "CompiledModel", inputs: Sequence[object]) -> None:
        self._results = (CTensor * len(model.results))()
        if len(inputs) != len(model.inputs):
            raise ValueError(f"expected {len(model.inputs)} input(s), but got {len(inputs)}")
        self._model = model
        self._rerun = model._rerun
        self._arrays = [_convert(i, x, model._codes[i]) for i, x in enumerate(inputs)]
        self._inputs = (CTensor * len(inputs))()
        for tensor, array, code in zip(self._inputs, self._arrays, model._codes, strict=True):
            tensor.data = array.ctypes.data
            tensor.dtype = code
            tensor.rank = array.ndim
            tensor.shape[: array.ndim] = array.shape

    def __call__(self) -> None:
        if status := self._rerun(self._inputs, self._results):
            kinds = {INVALID_INPUT: ValueError, OUT_OF_MEMORY: MemoryError}
            raise kinds.get(status, ModelError)(self._model._error().decode(errors="replace"))

    def results(self) -> list[NDArray[Any]]:
        """Hands over the results of the last call, without a copy. Later calls leave them alone."""
        if not all(tensor.owner for tensor in self._results):
            raise RuntimeError("there are no results to take; make the call first")
        return [take_array(tensor, self._model._release) for tensor in self._results]

    def __del__(self) -> None:
        for tensor in self._results:
            if tensor.owner:
                self._model._release(ctypes.byref(tensor))


class CompiledModel:
    """A model that can be called, from `Model.compile` or from a shared library."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Loads what `Model.export` or `qopt-compile` wrote, which executes its code.

        A process loads each path once, so compile a changed model to a new path.
        """
        loaded = ctypes.CDLL(os.path.abspath(path))
        if not hasattr(loaded, "qoptDescribe"):
            raise ValueError(f"'{path}' was not written by qopt-compile")
        loaded.qoptDescribe.restype = ctypes.POINTER(CModel)
        model = loaded.qoptDescribe().contents
        if model.abi_version != ABI_VERSION:
            raise ValueError(
                f"expected ABI version {ABI_VERSION}, but '{path}' has {model.abi_version}"
            )
        rerun, release, error, trim = (
            loaded[f"{model.name.decode()}_{name}"]
            for name in ("rerun", "release", "error", "trim")
        )
        error.restype = ctypes.c_char_p
        self._connect(model, rerun, release, error, trim)

    @classmethod
    def _in_process(cls, executable: Handle) -> Self:
        api, self = library(), cls.__new__(cls)
        self._connect(
            api.qoptExecutableDescribe(executable).contents,
            functools.partial(api.qoptExecutableRun, executable),
            api.qoptTensorRelease,
            api.qoptExecutableGetError,
            api.qoptExecutableTrim,
        )
        return self

    def _connect(self, model: CModel, rerun: Any, release: Any, error: Any, trim: Any) -> None:
        self.name: str = model.name.decode(errors="replace")
        self.inputs, self.results = describe(model)
        self._codes = [spec.dtype for spec in model.inputs[: model.num_inputs]]
        self._rerun, self._release, self._error, self._trim = rerun, release, error, trim

    def __call__(self, /, *inputs: object, **named: object) -> list[NDArray[Any]]:
        """Runs the model and returns its results. Any number of threads may call it at once.

        A dense tensor of the right type in the CPU's memory is read in place.
        """
        call = self.bind(*inputs, **named)
        call()
        return call.results()

    def bind(self, /, *inputs: object, **named: object) -> BoundCall:
        """Converts the inputs once, for a call that is repeated or timed."""
        if named:
            rest = [spec.name for spec in self.inputs[len(inputs) :]]
            if set(rest) != set(named):
                hint = suggest(set(named) - set(rest), set(rest) - set(named))
                raise ValueError(f"expected the inputs {rest} by name, but got {list(named)}{hint}")
            inputs += tuple(named[name] for name in rest)
        return BoundCall(self, inputs)

    def trim(self) -> None:
        """Frees the memory that is kept to make the next call faster."""
        self._trim()
