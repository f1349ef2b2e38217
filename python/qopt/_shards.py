"""Runs calibration and sensitivity as shards on an executor, and merges them here."""

import hashlib
import os
import shutil
import zipfile
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from pathlib import Path

from qopt._dispatch import Dispatch
from qopt._errors import Error
from qopt._files import scratch
from qopt._native import Module, OptionValue, Pass
from qopt._progress import Bar
from qopt._worker import Input, Shard

DEFAULT_SHARDS = 8
_CALIBRATE, _ANALYZE = "qopt-calibrate", "qopt-analyze-sensitivity"
# The options that name what a pass reads, and what it takes from a folder.
_FILE_OPTIONS = ("data", "labels", "plan", "reference", "load", "merge")
_SUFFIXES = (".npy", ".npz", ".shard")


class _Inputs:
    """Packs files into archives in `folder`. Equal files give equal digests, in any call."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._packed: dict[Path, Input] = {}
        self.archives: dict[str, Path] = {}

    def add(self, path: Path) -> Input:
        if path not in self._packed:
            try:
                self._packed[path] = self._pack(path)
            except OSError as error:
                raise Error(f"cannot send '{path}' to the workers: {error}") from error
        return self._packed[path]

    def _pack(self, path: Path) -> Input:
        name, files = path.name, [path]
        if path.is_dir():
            name = ""
            files = sorted(file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES)
        packed = self._folder / f"{len(self._packed)}.zip"
        with zipfile.ZipFile(packed, "w") as archive:
            for file in files:
                with (
                    file.open("rb") as source,
                    archive.open(zipfile.ZipInfo(file.name), "w", force_zip64=True) as member,
                ):
                    shutil.copyfileobj(source, member)
        with packed.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        self.archives[digest] = packed
        return Input(digest, name)

    def send(self, key: str, value: OptionValue) -> object:
        """Returns the value of an option in a form that means the same on another machine."""
        if isinstance(value, list):
            return [self.send(key, item) for item in value]
        # Labels in a string are the name of an array.
        is_file = isinstance(value, os.PathLike) or key != "labels"
        if key in _FILE_OPTIONS and is_file and isinstance(value, str | os.PathLike):
            return self.add(Path(value))
        return value


def _normalize(options: Mapping[str, OptionValue]) -> dict[str, OptionValue]:
    """Leaves one spelling of each key, and no iterator, as the options are read more than once."""
    return {
        key.replace("_", "-"): (
            list(value)
            if isinstance(value, Iterable) and not isinstance(value, str | os.PathLike)
            else value
        )
        for key, value in options.items()
        if value is not None
    }


def _list_rounds(given: Pass) -> list[str]:
    """Returns a title for each round of shards that a pass has; none if it runs no model."""
    if given.name == _CALIBRATE:
        return ["calibrating"]
    depth = str(given.options.get("depth") or "measured").lower()
    runs_model = "data" in given.options and depth in ("calibration", "measured")
    if given.name != _ANALYZE or not runs_model:
        return []
    verify = str(given.options.get("verify", "auto")).lower()
    verifies = "save-plan" in given.options if verify == "auto" else verify not in ("false", "0")
    return ["measuring", "verifying"] if verifies and depth == "measured" else ["measuring"]


def _run_rounds(
    module: Module, given: Pass, executor: Executor, count: int, folder: Path
) -> list[Path]:
    """Runs the shards of a pass, and returns the folders in `folder` that hold their results."""
    if own := given.options.keys() & {"shard", "save-shard", "merge"}:
        raise ValueError(f"'{min(own)}' cannot be given with an executor")
    inputs = _Inputs(folder)
    module.save(folder / "model.mlirbc", text=False)
    model = inputs.add(folder / "model.mlirbc")
    merged: list[Path] = []
    for title in _list_rounds(given):
        options = {**given.options, "merge": merged or None}
        sent = {key: inputs.send(key, value) for key, value in options.items()}
        shards = [
            Shard(model, given.name, sent | {"shard": f"{index + 1}/{count}"})
            for index in range(count)
        ]
        with Bar(f"{title} in shards", count) as bar:
            results = Dispatch(executor, shards, inputs.archives).run(bar.advance)
        merged.append(folder / title)
        merged[-1].mkdir()
        for index, result in enumerate(results):
            (merged[-1] / f"{index + 1}.shard").write_bytes(result)
    return merged


def run_passes(
    module: Module, passes: Iterable[Pass], executor: Executor | None, shards: int | None
) -> Module:
    """As `Module.run_passes`. Of `passes`, only calibration may change what another measures."""
    if executor is None:
        if shards is not None:
            raise ValueError("'shards' needs an executor")
        return module.run_passes(passes)
    count = DEFAULT_SHARDS if shards is None else shards
    if count < 1:
        raise ValueError(f"expected 'shards' to be at least 1, but got {count}")

    # The workers get the model without the annotations of this call, so they can use it again.
    measured = module
    for each in passes:
        given = Pass(each.name, _normalize(each.options))
        with scratch() as folder:
            if _list_rounds(given):
                merged = _run_rounds(measured, given, executor, count, folder)
                given = Pass(given.name, {**given.options, "merge": merged})
            module = module.run_passes([given])
        if given.name == _CALIBRATE:
            measured = module
    return module
