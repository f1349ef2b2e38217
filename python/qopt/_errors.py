"""The exceptions and warnings of the package."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Severity = Literal["note", "remark", "warning", "error"]


@dataclass(frozen=True)
class Diagnostic:
    """A message of the compiler. `location` is `file:line:column`, or empty."""

    severity: Severity
    message: str
    location: str = ""
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "; ".join([self.message, *self.notes])


class Error(Exception):
    """qopt could not do what it was asked. `diagnostics` has all that the compiler said."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics)


class ModelImportError(Error):
    """A model cannot be read, or cannot be expressed in the IR that qopt reads."""


class ModelError(Error, RuntimeError):
    """A check inside a compiled model failed, such as that of an index."""


class QOptWarning(UserWarning):
    """A warning of the compiler."""


def suggest(given: Iterable[object], wanted: Iterable[str]) -> str:
    """Returns "; did you mean 'x'?" if one of `given` may be a misspelling of one of `wanted`."""
    choices = {name.lower(): name for name in sorted(wanted)}
    for word in sorted(map(str, given)):
        if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
            return f"; did you mean '{choices[nearest[0]]}'?"
    return ""
