"""A module of the C API, in Python's types."""

import ctypes
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Any, Self, TypeAlias

from numpy.typing import NDArray

from qopt._aliases import Aliases, aliases
from qopt._job import Handle, run_job
from qopt._library import CompareOptions, CompileOptions, COption, CPass, WriteCallback, library
from qopt._tensors import CTensor, TensorSpec, describe, take_array

Scalar: TypeAlias = str | int | float | bool | os.PathLike[str]
OptionValue: TypeAlias = Scalar | Iterable[Scalar] | None


@dataclass(frozen=True)
class Pass:
    """A pass and its options. An underscore in a key is a dash, and None leaves the default."""

    name: str
    options: Mapping[str, OptionValue] = field(default_factory=dict)


def encode(value: Scalar | None) -> bytes | None:
    """Spells a value as a C string."""
    if value is None:
        return None
    if isinstance(value, os.PathLike):
        text = os.fsencode(value)
    else:
        word = str(value).lower() if isinstance(value, bool) else str(value)
        text = word.encode(errors="surrogateescape")
    if b"\0" in text:
        raise ValueError(f"{value!r} has a null character")
    return text


def encode_list(values: Iterable[Scalar]) -> "ctypes.Array[ctypes.c_char_p]":
    items = [*map(encode, values), None]
    return (ctypes.c_char_p * len(items))(*items)


def unsigned(name: str, value: int | None) -> int:
    """Checks a count, which ctypes would wrap around. None is 0, the default."""
    if not 0 <= (value or 0) < 1 << 32:
        raise ValueError(f"expected '{name}' to be from 0 to {(1 << 32) - 1}, but got {value}")
    return value or 0


def _encode_pass(given: Pass, links: Aliases) -> CPass:
    def carry(value: Scalar) -> Scalar:
        return links.carry(value) if isinstance(value, os.PathLike) else value

    options = []
    for key, value in given.options.items():
        name = encode(key.replace("_", "-"))
        if isinstance(value, Iterable) and not isinstance(value, str | os.PathLike):
            options.append(COption(name, None, encode_list(map(carry, value))))
        elif value is not None:
            options.append(COption(name, encode(carry(value)), None))
    return CPass(encode(given.name), (COption * len(options))(*options), len(options))


class Module:
    """IR that never changes."""

    def __init__(
        self, make: Callable[[Handle], int | None], originals: Mapping[str, str] | None = None
    ) -> None:
        destroy = library().qoptModuleDestroy
        self._handle = run_job(lambda job: Handle(make(job), destroy), originals)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(lambda job: library().qoptModuleLoad(job, encode(path)))

    @classmethod
    def parse(cls, data: bytes) -> Self:
        return cls(lambda job: library().qoptModuleParse(job, data, len(data), b"<bytes>"))

    def __reduce__(self) -> tuple[Callable[[bytes], Self], tuple[bytes]]:
        return self.parse, (self.to_bytes(text=False),)

    def save(self, path: Path, *, text: bool) -> None:
        run_job(lambda job: library().qoptModuleSave(job, self._handle, text, encode(path)))

    def to_bytes(self, *, text: bool) -> bytes:
        stream = BytesIO()
        failures: list[MemoryError] = []

        def write(_: None, data: int, size: int) -> None:
            # ctypes would print an exception and go on.
            try:
                stream.write((ctypes.c_char * size).from_address(data))
            except MemoryError as error:
                failures.append(error)

        callback = WriteCallback(write)
        run_job(lambda job: library().qoptModuleWrite(job, self._handle, text, callback, None))
        if failures:
            raise failures[0]
        return stream.getvalue()

    def describe(self, entry: str | None) -> tuple[tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
        model = run_job(lambda job: library().qoptModuleDescribe(job, self._handle, encode(entry)))
        return describe(model.contents)

    def read_inputs(self, entry: str | None, paths: Iterable[Path]) -> list[NDArray[Any]]:
        api, files = library(), encode_list(paths)
        tensors = (CTensor * len(self.describe(entry)[0]))()
        run_job(
            lambda job: api.qoptModuleReadInputs(job, self._handle, encode(entry), files, tensors)
        )
        return [take_array(tensor, api.qoptTensorRelease) for tensor in tensors]

    def list_layers(self) -> tuple[str, ...]:
        names = library().qoptModuleGetLayers(self._handle)
        listed = takewhile(lambda name: name is not None, names)
        return tuple(name.decode(errors="surrogateescape") for name in listed)

    def run_passes(self, passes: Iterable[Pass]) -> "Module":
        with aliases() as links:
            encoded = [_encode_pass(each, links) for each in passes]
            array = (CPass * len(encoded))(*encoded)
            return Module(
                lambda job: library().qoptModuleRunPasses(job, self._handle, array, len(array)),
                links.originals,
            )

    def run_pipeline(self, text: str) -> "Module":
        return Module(lambda job: library().qoptModuleRunPipeline(job, self._handle, encode(text)))

    def compile(self, options: CompileOptions) -> Handle:
        api = library()
        return run_job(
            lambda job: Handle(
                api.qoptModuleCompile(job, self._handle, options), api.qoptExecutableDestroy
            )
        )

    def export(self, options: CompileOptions, name: str, code: Path, header: Path) -> None:
        texts = encode(name), encode(code), encode(header)
        run_job(lambda job: library().qoptModuleExport(job, self._handle, options, *texts))

    def compare(self, options: CompareOptions) -> None:
        run_job(lambda job: library().qoptModuleCompare(job, self._handle, options))
