"""The exceptions and warnings of the package."""

from collections.abc import Sequence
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
