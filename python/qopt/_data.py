"""Writes samples from memory to the files that passes read, one batch at a time.

Passes go over their data many times, and a generator can be read only once.
"""

import math
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from operator import length_hint
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qopt._errors import suggest
from qopt._files import StrPath, absolute, scratch
from qopt._progress import Bar
from qopt._tensors import TensorSpec, as_array, is_tensor

Data: TypeAlias = StrPath | Iterable[Any] | Any
"""A file or folder, one batch, or an iterable of batches."""
Labels: TypeAlias = StrPath | int | Iterable[Any] | Any
"""A file, the key or position of the labels in each batch, or the labels of all samples."""


@dataclass(frozen=True)
class Spooled:
    """The values for the options `data` and `labels`."""

    data: Path | None
    labels: Path | str | None


@dataclass
class _Batch:
    arrays: dict[str, NDArray[Any]]
    labels: NDArray[Any] | None

    def columns(self) -> list[NDArray[Any]]:
        return [*self.arrays.values(), *([] if self.labels is None else [self.labels])]

    def layout(self) -> object:
        return list(self.arrays), [(array.dtype, array.shape[1:]) for array in self.columns()]


def _to_numbers(value: Any) -> NDArray[Any]:
    array = as_array(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"expected an array of numbers, but got one of {array.dtype}")
    return array


def _pick_keys(item: Mapping[str, Any], names: Sequence[str], label_key: object) -> Sequence[str]:
    if not any(name in item for name in names):
        keys = [key for key in item if key != label_key]
        if len(keys) == len(names):
            return keys
    if not all(name in item for name in names):
        wanted = f"the keys {list(names)}" if all(names) else f"{len(names)} key(s)"
        hint = suggest(set(item) - set(names), set(names) - set(item))
        raise ValueError(f"expected {wanted}, but got {list(item)}{hint}")
    return names


def _is_nested_array(item: Sequence[Any], specs: Sequence[TensorSpec], label_key: object) -> bool:
    """Whether `item` is one array in Python's lists, whose rows must not be taken for inputs."""
    if all(isinstance(x, int | float | np.generic) for x in item):
        return True
    is_alone = len(specs) == 1 and label_key is None and isinstance(item, list)
    return is_alone and all(isinstance(x, list) for x in item)


def _read_batch(
    item: Any, specs: Sequence[TensorSpec], names: Sequence[str], label_key: str | int | None
) -> _Batch:
    if isinstance(item, Mapping):
        has_labels = label_key in item
        keys = _pick_keys(item, names, label_key) if has_labels or label_key is None else []
        values = {str(key): item[key] for key in keys}
    else:
        if not isinstance(item, tuple | list) or _is_nested_array(item, specs, label_key):
            item = [item]
        if len(item) < len(specs):
            raise ValueError(f"expected {len(specs)} arrays, one for each input, got {len(item)}")
        values = {f"arr_{index}": item[index] for index in range(len(specs))}
        has_labels = isinstance(label_key, int) and -len(item) <= label_key < len(item)
    if label_key is not None and not has_labels:
        hint = suggest([label_key], map(str, item)) if isinstance(item, Mapping) else ""
        raise ValueError(f"it has no labels at {label_key!r}{hint}")

    arrays = {name: _to_numbers(value) for name, value in values.items()}
    labels = None if label_key is None else _to_numbers(item[label_key])
    lack_axis = [
        name
        for (name, array), spec in zip(arrays.items(), specs, strict=False)
        if array.ndim == len(spec.shape) - 1
    ]
    for name in lack_axis:
        arrays[name] = arrays[name][np.newaxis]
    return _Batch(arrays, labels[np.newaxis] if lack_axis and labels is not None else labels)


def _split(data: Any, specs: Sequence[TensorSpec], label_key: object) -> Iterable[Any]:
    """Returns the batches of `data`, which may be one batch itself."""
    if is_tensor(data) or isinstance(data, Mapping):
        return [data]
    has_several = len(specs) > 1 or isinstance(label_key, int)
    if has_several and isinstance(data, tuple | list) and data and is_tensor(data[0]):
        return [data]
    return data  # type: ignore[no-any-return]


class _Part:
    """Joins batches of one layout, so that how the samples were cut does not change results."""

    def __init__(self, folder: Path, first: _Batch) -> None:
        self.layout = first.layout()
        self.files = ExitStack()
        self._names = list(first.arrays)
        self._types = [(array.dtype, array.shape[1:], array.ndim > 0) for array in first.columns()]
        self._rows = [0] * len(self._types)
        self._columns = [
            self.files.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
            for _ in self._types
        ]

    def add(self, batch: _Batch) -> None:
        for index, array in enumerate(batch.columns()):
            self._columns[index].write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self._rows[index] += len(array) if array.ndim else 0

    def _copy(self, index: int, stream: IO[bytes]) -> None:
        dtype, rest, has_rows = self._types[index]
        shape = (self._rows[index], *rest) if has_rows else ()
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)
        self._columns[index].seek(0)
        shutil.copyfileobj(self._columns[index], stream)

    def write(self, data: Path, labels: Path) -> None:
        with self.files, zipfile.ZipFile(data, "w") as archive:
            for index, name in enumerate(self._names):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    self._copy(index, member)
            if len(self._columns) > len(self._names):
                with labels.open("wb") as file:
                    self._copy(len(self._names), file)


def _write_batches(
    data: Any,
    specs: Sequence[TensorSpec],
    names: Sequence[str],
    label_key: str | int | None,
    folder: Path,
) -> None:
    # An input whose first extent is not the others' holds no samples, and cannot be joined.
    can_join = all(spec.shape and spec.shape[0] == specs[0].shape[0] for spec in specs)
    (folder / "data").mkdir()
    (folder / "labels").mkdir()
    part, count = None, 0

    def write(part: _Part) -> None:
        part.write(folder / "data" / f"{count}.npz", folder / "labels" / f"{count}.npy")

    batches = _split(data, specs, label_key)
    with ExitStack() as stack, Bar("reading samples", length_hint(batches) or None) as bar:
        for index, item in enumerate(batches):
            try:
                batch = _read_batch(item, specs, names, label_key)
                lengths = {array.shape[:1] for array in batch.columns()}
                if can_join and (len(lengths) > 1 or lengths == {()}):
                    shapes = ", ".join(str(list(array.shape)) for array in batch.columns())
                    raise ValueError(f"expected as many samples in each array, but got {shapes}")
            except ValueError as error:
                raise ValueError(f"batch {index}: {error}") from None
            if lengths == {(0,)}:
                continue
            if part and not (can_join and part.layout == batch.layout()):
                write(part)
                part, count = None, count + 1
            if not part:
                part = _Part(folder, batch)
                stack.enter_context(part.files)
            part.add(batch)
            bar.advance()
        if not part:
            raise ValueError("the data has no samples; a generator can be used only once")
        write(part)


def _as_key(labels: object) -> str | int | None:
    if isinstance(labels, int) or (isinstance(labels, str) and not set(labels) & set("./")):
        return labels
    return None


def _join_labels(labels: Any) -> NDArray[Any]:
    if is_tensor(labels):
        return _to_numbers(labels)
    return np.concatenate([np.atleast_1d(_to_numbers(part)) for part in labels])


def _order_arrays(
    names: Sequence[str], label_key: str, specs: Sequence[TensorSpec]
) -> list[str] | None:
    """Gives `arr_N` to input N and the rest their saved order, as passes do, unless in doubt."""
    numbers = {name: int(name[4:]) for name in names if re.fullmatch("arr_[0-9]+", name)}
    gap = numbers.pop(label_key, math.inf)
    order = [name for name in names if name not in numbers and name != label_key]
    is_mixed = bool(order)
    for name, number in sorted(numbers.items(), key=lambda item: item[1]):
        position = number - 1 if number > gap else number
        if is_mixed and position >= len(specs):
            return None
        order.insert(position, name)
    strangers = [x for x, spec in zip(order, specs, strict=True) if spec.name and x not in numbers]
    return order if len(strangers) <= 1 else None


def find_inputs(data: object, labels: object, specs: Sequence[TensorSpec]) -> list[str] | None:
    """Names the arrays beside the labels in a file, if only their order tells the inputs.

    A pass that takes no labels would count theirs as one more input.
    """
    if not isinstance(data, str | os.PathLike) or not isinstance(labels, str | os.PathLike):
        return None
    path = absolute(data)
    key = _as_key(labels) or ("labels" if absolute(labels) == path else None)
    try:
        with zipfile.ZipFile(min(path.glob("[!.]*.npz"), default=path)) as archive:
            members = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    except (OSError, zipfile.BadZipFile):
        return None  # The pass says what is wrong.
    names = [name.removesuffix(".npy") for name in members if name.endswith(".npy")]
    if key not in names or len(names) != len(specs) + 1 or any(x.name in names for x in specs):
        return None
    return _order_arrays(names, str(key), specs)


@contextmanager
def spool(
    data: Data | None,
    labels: Labels | None,
    specs: Sequence[TensorSpec],
    names: Sequence[str] | None = None,
) -> Iterator[Spooled]:
    """Yields `data` and `labels` as files. `names` has the key of each input, if not its name."""
    if data is None:
        if labels is not None:
            raise ValueError("labels need data")
        yield Spooled(None, None)
        return
    if names is not None and len(names) != len(specs):
        raise ValueError(f"expected {len(specs)} name(s) in 'inputs', but got {len(names)}")
    with scratch() as folder:
        label_key = _as_key(labels)
        label_option: Path | str | None = None
        if isinstance(data, str | os.PathLike):
            if isinstance(label_key, int):
                raise ValueError("the labels in a file are chosen by name, not by position")
            data_option, label_option = absolute(data), label_key
        else:
            _write_batches(data, specs, names or [spec.name for spec in specs], label_key, folder)
            data_option = folder / "data"
            label_option = None if label_key is None else folder / "labels"

        if label_key is None and isinstance(labels, str | os.PathLike):
            label_option = absolute(labels)
        elif label_key is None and labels is not None:
            label_option = folder / "labels.npy"
            np.save(label_option, _join_labels(labels))
        yield Spooled(data_option, label_option)
