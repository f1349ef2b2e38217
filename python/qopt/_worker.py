"""What a worker of an executor does: keep the files that it is sent, and run a shard on them."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import uuid
import weakref
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

# A worker keeps this many archives, until it has had no task for this many seconds.
MAX_ARCHIVES = 8
IDLE_SECONDS = 600


@dataclass(frozen=True)
class Input:
    """A file in an archive, or with an empty name the folder of all its files."""

    digest: str
    name: str


class Stop:
    """Ends the shards that run on threads of this process. A copy sent elsewhere is never set."""

    def __init__(self) -> None:
        self.event = threading.Event()

    def __reduce__(self) -> tuple[type["Stop"], tuple[()]]:
        return Stop, ()


@dataclass(frozen=True)
class Shard:
    """One run of a pass. An option that names files has an `Input`, or a list of them."""

    model: Input
    name: str
    options: Mapping[str, object]

    @property
    def digests(self) -> set[str]:
        values: list[object] = [self.model]
        for value in self.options.values():
            values += value if isinstance(value, list) else [value]
        return {value.digest for value in values if isinstance(value, Input)}


@dataclass(frozen=True)
class Task:
    """Archives to keep, by digest, and then a shard to run. Either may be absent."""

    archives: Mapping[str, bytes] = field(repr=False)
    shard: Shard | None
    stop: Stop
    # Dask would answer an equal task with the result of the first.
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class Outcome:
    worker: str
    missing: frozenset[str] = frozenset()
    """The archives without which the shard could not start."""
    result: bytes = b""
    refusal: Exception | None = None
    """The error of the pass, which another attempt would repeat."""


class _Archive:
    """A ZIP file without a name, so that not even a killed worker leaves it behind."""

    def __init__(self, content: bytes) -> None:
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.write(content)

    def extract(self, folder: Path) -> None:
        folder.mkdir()
        with self._lock, zipfile.ZipFile(self._file) as archive:
            archive.extractall(folder)


class _Store:
    """The archives of this process, the one used last at the end."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.worker = uuid.uuid4().hex
        self._lock = threading.Lock()
        self._archives: dict[str, _Archive] = {}
        self._timer: threading.Timer | None = None

    def find(self, digests: set[str]) -> dict[str, _Archive]:
        with self._lock:
            return {key: archive for key, archive in self._archives.items() if key in digests}

    def keep(self, archives: Mapping[str, _Archive]) -> None:
        with self._lock:
            older = [item for item in self._archives.items() if item[0] not in archives]
            self._archives = dict([*older, *archives.items()][-MAX_ARCHIVES:])
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(IDLE_SECONDS, self._clear)
            self._timer.daemon = True
            self._timer.start()

    def _clear(self) -> None:
        with self._lock:
            self._archives = {}


_store = _Store()
os.register_at_fork(after_in_child=_store.reset)


def run_task(task: Task) -> Outcome:
    """Raises only if the shard was lost, so that another attempt may succeed."""
    wanted = task.shard.digests if task.shard else set()
    archives = _store.find(wanted | set(task.archives))
    archives |= {key: _Archive(sent) for key, sent in task.archives.items() if key not in archives}
    _store.keep(archives)
    missing = frozenset(wanted - set(archives))
    if missing or not task.shard:
        return Outcome(_store.worker, missing)
    try:
        with tempfile.TemporaryDirectory(prefix="qopt-shard-") as name:
            for digest, archive in archives.items():
                archive.extract(Path(name, digest))
            return _run_shard(task.shard, Path(name), task.stop)
    finally:
        _store.keep(archives)


def _run_shard(shard: Shard, folder: Path, stop: Stop) -> Outcome:
    """Runs the pass in a new process.

    A forked worker has lost LLVM's threads. This also lets a shard be stopped at once, and crash
    or run out of memory without breaking the executor.
    """

    def locate(value: object) -> object:
        if isinstance(value, list):
            return [locate(item) for item in value]
        return folder / value.digest / value.name if isinstance(value, Input) else value

    options = {key: locate(value) for key, value in shard.options.items()}
    options["save-shard"] = folder / "result"
    (folder / "request").write_bytes(pickle.dumps((locate(shard.model), shard.name, options)))
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "qopt._shard_process", folder],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            while process.poll() is None and not stop.event.wait(0.02):
                pass
        finally:
            process.kill()

    if process.returncode != 0:
        last = (folder / "log").read_text(errors="replace")[-2000:]
        raise ChildProcessError(
            f"its process ended with status {process.returncode}\n{last}".strip()
        )
    if (folder / "refusal").exists():
        return Outcome(_store.worker, refusal=pickle.loads((folder / "refusal").read_bytes()))
    return Outcome(_store.worker, result=(folder / "result").read_bytes())
