"""The `qopt` command: what each subcommand does, and how it ends."""

import argparse
import logging
import os
import re
import shutil
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar

import numpy as np

from qopt._data import find_inputs
from qopt._errors import Error
from qopt._files import scratch, staged
from qopt._flags import BUDGET_FLAGS, SCHEME_FLAGS, make_parser
from qopt._import import from_onnx
from qopt._load import load
from qopt._model import Model
from qopt._results import COMPARISON_SUFFIXES, REPORT_SUFFIXES, Comparison, Report, check_suffix

_T = TypeVar("_T")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_OPTION_HINT = re.compile(r"\b(data|labels|reference)=(FILE)\b")
_MODEL_FILE = "model.mlirbc"
_OUTPUT_FILES = (_MODEL_FILE, "plan.json", "report.html", "libmodel.so", "libmodel.h")


def _say(kind: str, message: object) -> None:
    """Prints one line. A name in a model cannot add lines or control the terminal."""
    text = " ".join(str(message).split("\n"))
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    print(f"qopt: {kind}: {shown}", file=sys.stderr)


class _RemarkHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say("remark", record.getMessage())


def _pick(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _model_file(path: Path) -> Path:
    return path / _MODEL_FILE if path.is_dir() else path


def _is_onnx(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".onnx"


def _open_model(path: Path, args: argparse.Namespace) -> Model:
    if args.shape and not _is_onnx(args.model) and not _is_onnx(vars(args).get("reference")):
        raise ValueError("--shape is for an ONNX model")
    if not _is_onnx(path):
        return load(_model_file(path), entry=args.entry)
    if args.entry:
        raise ValueError("--entry is for an MLIR model")
    path.stat()  # A missing file is reported before a missing importer.
    return from_onnx(path, shapes=dict(args.shape or ()))


@contextmanager
def _committed(staging: AbstractContextManager[_T]) -> Iterator[_T]:
    """Lets no signal come between the moves that end `staging`."""
    caught = [number for number in _STOP_SIGNALS if signal.getsignal(number) is _stop]
    with staging as places:
        yield places
        _handle(caught, signal.SIG_IGN)
    _handle(caught, signal.SIG_DFL)


@contextmanager
def _staged_folder(folder: Path) -> Iterator[dict[str, Path]]:
    """Yields a place for each of the output files, which reach `folder` if nothing fails."""
    if not folder.exists():
        with scratch(next(each for each in folder.absolute().parents if each.exists())) as parent:
            (parent / "new").mkdir()
            yield {name: parent / "new" / name for name in _OUTPUT_FILES}
            folder.parent.mkdir(parents=True, exist_ok=True)
            (parent / "new").rename(folder)
        return
    with staged([folder / name for name in _OUTPUT_FILES]) as places:
        yield dict(zip(_OUTPUT_FILES, places, strict=True))


def _describe(model: Model, args: argparse.Namespace) -> Report:
    """Reports on a model as it is. One with no quantized layer would be analysed as int8."""
    options = {"speed": args.data is not None, "sensitivity": False, "batch": args.batch}
    report = model.analyze(args.data, **options)
    if any(layer.get("assumed") for layer in report.details["layers"]):
        _say("warning", "no weight was quantized")
        return model.analyze(args.data, weights="f32", **options)
    return report


def _check_sample_flags(args: argparse.Namespace) -> None:
    if args.data is None and (given := _pick(args, "labels", "mask", "batch")):
        raise ValueError(f"--{next(iter(given))} needs samples; give them with --data")


def _quantize(args: argparse.Namespace) -> None:
    budgets, schemes = _pick(args, *BUDGET_FLAGS), _pick(args, *SCHEME_FLAGS)
    shared = _pick(args, "algorithm", "include", "exclude", "mask", "batch")
    flag = "--" + next(iter(budgets), "").replace("_", "-")
    if budgets and schemes:
        raise ValueError(f"give either {flag} or --{next(iter(schemes)).replace('_', '-')}")
    if budgets and args.data is None:
        raise ValueError(f"{flag} needs samples; give them with --data")
    _check_sample_flags(args)
    if _model_file(args.model).resolve() == (args.output / _MODEL_FILE).resolve():
        raise ValueError("the result would replace the model; choose another -o")

    with _committed(_staged_folder(args.output)) as places:
        model = _open_model(args.model, args)
        if args.data is not None and not schemes:
            result = model.auto_quantize(args.data, **budgets, **shared)
            model, report = result.model, result.report
            result.plan.save(places["plan.json"])
        else:
            model = model.quantize(data=args.data, **schemes, **shared)
            report = _describe(model, args)
            if args.plan:
                shutil.copyfile(args.plan, places["plan.json"])
        model.save(places[_MODEL_FILE])
        report.save(places["report.html"])
        if args.library:
            with scratch() as folder:
                model.export(folder / "libmodel.so")
                for name in "libmodel.so", "libmodel.h":
                    shutil.move(folder / name, places[name])
        written = [name for name in _OUTPUT_FILES if places[name].exists()]
    for name in _OUTPUT_FILES:
        if name not in written and (args.output / name).exists():
            _say("warning", f"'{args.output / name}' is not of this run")
    print(report.headline)
    print(f"Wrote {', '.join(written)} to {args.output}")


@contextmanager
def _shown(outputs: Sequence[Path], suffixes: tuple[str, ...]) -> Iterator[list[Any]]:
    """Checks `outputs` before the work, and then prints and saves the result that it appends."""
    for path in outputs:
        check_suffix(path, suffixes)
    results: list[Report | Comparison] = []
    with _committed(staged(outputs)) as places:
        yield results
        for place in places:
            results[0].save(place)
    print(results[0])


def _analyze(args: argparse.Namespace) -> None:
    _check_sample_flags(args)
    with _shown(args.output, REPORT_SUFFIXES) as results:
        model = _open_model(args.model, args)
        is_static = all(None not in spec.shape for spec in model.inputs)
        if args.data is None and not is_static:
            _say("warning", "the inputs' shapes vary, so speed needs --data")
        if args.data is not None and (args.activations == "static" or args.plan):
            inputs = find_inputs(args.data, args.labels, model.inputs)
            model = model.calibrate(args.data, inputs=inputs, **_pick(args, "mask", "batch"))
        report = model.analyze(
            args.data,
            reference=args.reference and _open_model(args.reference, args),
            speed=args.data is not None or is_static,
            **_pick(args, *SCHEME_FLAGS, "labels", "mask", "batch"),
        )
        results.append(report)


def _compare(args: argparse.Namespace) -> None:
    options = ["labels", "activations", "calibration_data", "criteria", "mask", "batch"]
    with _shown(args.output, COMPARISON_SUFFIXES) as results:
        model = _open_model(args.model, args)
        given = _pick(args, *options, "iterations", "target", "threads")
        results.append(model.compare(args.data, args.schemes, **given))


def _run(args: argparse.Namespace) -> None:
    is_archive = any(path.suffix.lower() == ".npz" for path in args.output)
    if is_archive and len(args.output) > 1:
        raise ValueError("a .npz file holds all the results, so it must be the only --output")
    with _committed(staged(args.output)) as places:
        model = _open_model(args.model, args)
        if places and not is_archive and len(places) != len(model.results):
            count = len(model.results)
            raise ValueError(f"expected {count} --output file(s), but got {len(places)}")
        inputs = model._module.read_inputs(model._entry, args.input)
        results = model.compile(**_pick(args, "target", "threads"))(*inputs)
        for place, result in zip(places, results, strict=False):
            with place.open("wb") as file:
                if is_archive:
                    np.savez(file, *results)
                else:
                    # Given the file itself, NumPy would ignore a failure to write its end.
                    np.save(SimpleNamespace(write=file.write), result)
    for index, result in enumerate([] if places else results):
        print(f"result {index}: {result.dtype} {list(result.shape)}\n{result}")


class _Stopped(BaseException):
    """A signal asks the command to end."""


def _handle(numbers: Sequence[int], handler: Any) -> None:
    for number in numbers:
        signal.signal(number, handler)


def _stop(number: int, _: object) -> NoReturn:
    _handle(_STOP_SIGNALS, signal.SIG_IGN)  # Temporary files are yet to be removed.
    raise _Stopped(number)


def _die_of(number: int) -> None:
    """Ends as a shell expects, and without waiting for the compiler's thread."""
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def main() -> int:
    commands = {"quantize": _quantize, "analyze": _analyze, "compare": _compare, "run": _run}
    _handle([x for x in _STOP_SIGNALS if signal.getsignal(x) != signal.SIG_IGN], _stop)
    warnings.showwarning = lambda message, *_, **__: _say("warning", message)
    logger = logging.getLogger("qopt")
    logger.addHandler(_RemarkHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        args = make_parser().parse_args()
        commands[args.command](args)
        sys.stdout.flush()
        return 0
    except _Stopped as stop:
        _say("error", "interrupted; nothing was written")
        _die_of(stop.args[0])
    except BrokenPipeError:
        _die_of(signal.SIGPIPE)
    except OSError as error:
        is_plain = error.filename is not None and error.strerror
        _say("error", f"'{error.filename}': {str(error.strerror).lower()}" if is_plain else error)
    except (Error, ValueError, ModuleNotFoundError, MemoryError) as error:
        # A pass asks for its own option, which is not the flag.
        _say("error", _OPTION_HINT.sub(r"--\1 \2", str(error)) or "out of memory")
    return 1
