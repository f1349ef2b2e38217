"""Makes and scores the versions of a model, and keeps each result so that a run can resume."""

import functools
import hashlib
import importlib
import json
import multiprocessing
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path

from budgets.metrics import Scores
from budgets.peers import PEERS
from budgets.subjects import Reference, Subject, score
from native import scratch_file
from networks import ours
from networks.catalog import Files, new_folder
from support import BIN_DIR, tool

# qopt-opt runs as it would for a user, without the settings that the benchmark makes for itself.
_USER_ENVIRONMENT = dict(os.environ)
# What a file may hold besides its constants.
_MAX_OPS_BYTES = 1_000_000


def _call(module, function, *args):
    return getattr(importlib.import_module(module), function)(*args)


def _call_apart(module, function, *args):
    """Calls a function in a new process, which takes its threads and libraries away with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, module, function, *args).result()


def _score_compiled(model, target, threads, files, samples):
    return score(ours.Library(model, target, threads), files, samples)


def _digest(value) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


def _stamp(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns]


def _keep_to_two_cores():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def remember(folder: Path, key: list, compute: Callable[[], dict]) -> dict:
    """Returns the result that `folder` holds for `key`, after computing it if there is none."""
    path = folder / f"{_digest(key)}.json"
    if not path.exists():
        text = json.dumps({"key": key, "result": compute()}, default=str)
        folder.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".partial").write_text(text)
        path.with_suffix(".partial").replace(path)
    return json.loads(path.read_text())["result"]


def count_bytes(model: Path) -> int:
    """The bytes of all constants. The file's own size is a check on that figure."""
    report = scratch_file(".json")
    passes = "--qopt-analyze-size=weights=f32", f'--qopt-report=output="{report}"'
    tool("qopt-opt", model, *passes, "--emit-bytecode", "-o", os.devnull)
    size, file_size = json.loads(report.read_text())["total"]["size"]["bytes"], _stamp(model)[0]
    if not 0 <= file_size - size <= _MAX_OPS_BYTES:
        sys.exit(f"error: qopt counts {size:,} bytes of constants in a file of {file_size:,}")
    return size


class Workshop:
    """One model, under the options of the command line."""

    def __init__(self, subject: Subject, args):
        self.subject, self.args = subject, args
        self.files = Files(args.exports / subject.name)
        self.folder = args.output / "planning" / subject.name
        self.cache = self.folder / "cache"
        if not self.files.folder.exists():
            self._say(f"exporting to {self.files.folder}")
            function = "write_classifier" if subject.is_classifier else "write_language_model"
            with new_folder(self.files.folder) as folder:
                arguments = subject.source, Files(folder), args.data / subject.text
                _call_apart("budgets.export", function, *arguments)

    def _say(self, text: str) -> None:
        print(f"{time.strftime('%X')} {self.subject.title}: {text}", file=sys.stderr)

    def _list(self, folder: Path) -> list[Path]:
        return sorted(folder.glob("*.npz"))

    def reported(self, count: int | None) -> list[Path]:
        """The samples that the table is about."""
        return self._list(getattr(self.files, self.args.split))[:count]

    def held_out(self, count: int | None) -> list[Path]:
        """Samples on which a plan is checked."""
        return self._list(self.files.tuning)[::-1][:count]

    def _gather(self, samples: list[Path]) -> Path:
        folder = self.folder / f"{samples[0].parent.name}-{len(samples)}"
        if not folder.exists():
            with new_folder(folder) as fresh:
                for sample in samples:
                    (fresh / sample.name).symlink_to(sample.resolve())
        return folder

    def _prepare(self, samples: list[Path]) -> Reference:
        reference = Reference(self.files)
        if missing := [sample for sample in samples if not reference.states(sample).exists()]:
            self._say(f"running {len(missing)} samples in PyTorch")
            _call_apart("budgets.framework", "write_reference", self.subject, self.files, missing)
        return reference

    def _remember(self, key: list, samples: list[Path], compute: Callable[[], dict]) -> dict:
        names = _digest([sample.parts[-2:] for sample in samples])
        return remember(self.folder / "results", [*key, names, _stamp(self.files.model)], compute)

    def _describe_qopt(self) -> list:
        return [
            self.args.target,
            *(_stamp(BIN_DIR / name) for name in ("qopt-opt", "qopt-compile")),
        ]

    @functools.cached_property
    def shapes(self) -> list[list[int]]:
        return list(self._prepare(self.reported(1)).read_shapes().values())

    @functools.cached_property
    def float_bytes(self) -> int:
        return count_bytes(self.files.model)

    def quantize_pass(self, options: str, name: str = "quantize") -> str:
        count = None if self.subject.is_classifier else self.args.calibration_windows
        data = self._gather(self._list(self.files.calibration)[:count])
        return f'--qopt-{name}={options} data="{data}" cache="{self.cache}"'

    def auto_pass(self, options: str, before: Sequence[str] = ()) -> str:
        """The plan and the report are kept, under a name that the options and passes decide."""
        count = None if self.subject.is_classifier else max(self.args.calibration_windows // 8, 1)
        stem = self.folder / f"plan-{_digest([*before, options])}"
        options += f' eval-data="{self._gather(self.held_out(count))}"'
        return self.quantize_pass(f'{options} output="{stem}.json" report="{stem}.html"', "auto")

    def _apply(self, flag: str, before: Sequence[str] = ()) -> tuple[Path, dict]:
        self._say(" ".join([*before, flag.split(' data="')[0].split(' eval-data="')[0]]))
        model, start = scratch_file(".mlirbc"), time.perf_counter()
        command = "qopt-opt", self.files.model, *before, flag, "--emit-bytecode", "-o", model
        peak = ours.peak_memory(*command, env=_USER_ENVIRONMENT, preexec_fn=_keep_to_two_cores)
        return model, {"pass": flag, "seconds": time.perf_counter() - start, "peak_bytes": peak}

    def score(self, model: Path, samples: list[Path]) -> Scores:
        """Compiles a module to a shared library, and runs that."""
        self._prepare(samples)
        arguments = model, self.args.target, self.args.threads, self.files, samples
        return _call_apart(__name__, "_score_compiled", *arguments)

    def measure(self, flag: str, samples: list[Path], before: Sequence[str] = ()) -> dict:
        """Returns the bytes and the scores of the model after `before` and then `flag`."""

        def compute():
            model, record = self._apply(flag, before)
            record |= {"bytes": count_bytes(model), "file_bytes": model.stat().st_size}
            record["scores"] = self.score(model, samples)
            model.unlink()
            return record

        return self._remember([*before, flag, *self._describe_qopt()], samples, compute)

    def measure_from_cold(self, *flags: str) -> list[dict]:
        """Empties qopt's cache, and returns the time and memory of each pass in turn."""

        def compute():
            if self.cache.exists():
                shutil.rmtree(self.cache)
            records = []
            for flag in flags:
                model, record = self._apply(flag)
                model.unlink()
                records.append(record)
            return {"runs": records}

        return self._remember(["cold", *flags, *self._describe_qopt()], [], compute)["runs"]

    def measure_peer(self, peer: str, samples: list[Path]) -> dict:
        def compute():
            self._prepare(samples)
            self._say(PEERS[peer].title)
            arguments = peer, self.subject, self.files, samples
            return _call_apart("budgets.framework", "score_peer", *arguments)

        return self._remember([peer, metadata.version(PEERS[peer].package)], samples, compute)
