"""Makes one call of the C API, with progress bars, exceptions and Ctrl-C.

Python handles signals only between bytecodes, so the call runs on a thread of its own while the
caller's waits and draws. No call changes its arguments, so one that is slow to stop can be left.
"""

import dataclasses
import logging
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast, get_args

from qopt._errors import Diagnostic, Error, QOptWarning, Severity
from qopt._library import Callbacks, DiagnosticCallback, ProgressCallback, library
from qopt._progress import Bar

_T = TypeVar("_T")
_REDRAW_SECONDS = 0.1
# How long an interrupt waits for the call to stop and remove its temporary files.
_GRACE_SECONDS = 1.0
_LOG = logging.getLogger("qopt")


class Handle:
    """Owns a pointer of the C API, and stands for it in a call. A null one is false."""

    def __init__(self, pointer: int | None, destroy: Callable[[int | None], None]) -> None:
        self._as_parameter_ = pointer
        self._destroy = destroy

    def __bool__(self) -> bool:
        return self._as_parameter_ is not None

    def __del__(self) -> None:
        self._destroy(self._as_parameter_)


@dataclasses.dataclass(eq=False)
class _Task:
    title: str
    total: int
    done: int = 0


class _Listener:
    """Keeps what the callbacks receive, for the thread that waits."""

    def __init__(self, originals: Mapping[str, str]) -> None:
        self._originals = originals
        self.diagnostics: list[Diagnostic] = []
        self.tasks: list[_Task] = []

    def on_diagnostic(self, _: None, code: int, location: bytes, text: bytes) -> None:
        severity, message = get_args(Severity)[code], text.decode(errors="replace")
        for alias, original in self._originals.items():
            message = message.replace(alias, original)
        if severity == "note" and self.diagnostics:
            last = self.diagnostics[-1]
            self.diagnostics[-1] = dataclasses.replace(last, notes=(*last.notes, message))
        else:
            where = location.decode(errors="replace")
            self.diagnostics.append(Diagnostic(severity, message, where))

    def on_progress(self, _: None, depth: int, title: bytes | None, done: int, total: int) -> None:
        if title is None:
            del self.tasks[depth:]
            return
        if depth == len(self.tasks):
            self.tasks.append(_Task(title.decode(errors="replace"), total))
        self.tasks[depth].done = done


def _draw_until(finished: threading.Event, listener: _Listener) -> None:
    bars: dict[_Task, Bar] = {}
    try:
        while not finished.wait(_REDRAW_SECONDS):
            tasks = list(listener.tasks)
            for task in reversed([task for task in bars if task not in tasks]):
                bars.pop(task).close()
            for task in tasks:
                if task not in bars:
                    bars[task] = Bar(task.title, task.total)
                bars[task].move_to(task.done)
    finally:
        for bar in reversed(bars.values()):
            bar.close()


def _warn(message: str) -> None:
    """Warns at the line that called into the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "qopt":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, QOptWarning, stacklevel=level)


def run_job(call: Callable[[Handle], _T], originals: Mapping[str, str] | None = None) -> _T:
    """Returns what `call` makes of a job, or raises the job's first error if that is false.

    In messages, each key of `originals` is replaced with its value.
    """
    api, listener, finished = library(), _Listener(originals or {}), threading.Event()
    callbacks = Callbacks(
        None, DiagnosticCallback(listener.on_diagnostic), ProgressCallback(listener.on_progress)
    )
    job = Handle(api.qoptJobCreate(callbacks), api.qoptJobDestroy)
    outcome: dict[str, Any] = {}

    def work(_keep_alive: Callbacks) -> None:
        try:
            outcome["result"] = call(job)
        except BaseException as error:
            outcome["error"] = error
        finally:
            finished.set()

    try:
        threading.Thread(target=work, args=[callbacks], name="qopt", daemon=False).start()
        _draw_until(finished, listener)
    except BaseException:
        api.qoptJobCancel(job)
        finished.wait(_GRACE_SECONDS)
        raise
    if "error" in outcome:
        raise outcome.pop("error")

    for diagnostic in listener.diagnostics:
        if diagnostic.severity == "remark":
            _LOG.info("%s", diagnostic)
        elif diagnostic.severity == "warning":
            _warn(str(diagnostic))
    if not outcome["result"]:
        errors = (str(each) for each in listener.diagnostics if each.severity == "error")
        raise Error(next(errors, "the compiler failed and gave no reason"), listener.diagnostics)
    return cast(_T, outcome["result"])
