"""What analyses, plans and comparisons return: the compiler's JSON as dataclasses."""

import dataclasses
import html
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from qopt._files import StrPath, write_text

_T = TypeVar("_T")
REPORT_SUFFIXES = (".txt", ".json", ".csv", ".html")
COMPARISON_SUFFIXES = (".txt", ".json", ".csv")


def _pick(kind: type[_T], values: Mapping[str, Any] | None) -> _T | None:
    """Makes the dataclass `kind` from the keys that it has fields for."""
    if values is None:
        return None
    names = [each.name for each in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: values.get(name) for name in names})


def check_suffix(path: StrPath, suffixes: tuple[str, ...]) -> str:
    if (suffix := Path(path).suffix.lower()) not in suffixes:
        raise ValueError(f"expected a name that ends in {', '.join(suffixes)}, but got '{path}'")
    return suffix


def _read_forms(stem: Path, suffixes: tuple[str, ...]) -> dict[str, str]:
    return {suffix: stem.with_suffix(suffix).read_bytes().decode() for suffix in suffixes}


@dataclass(frozen=True)
class Size:
    """Exact bytes, and those of the same weights in float."""

    bytes: int
    float_bytes: int
    reduction: float | None


@dataclass(frozen=True)
class Speed:
    """The estimated time of a call, and that in float."""

    seconds: float
    float_seconds: float | None
    speed_up: float | None


@dataclass(frozen=True)
class Sensitivity:
    """The loss from quantizing, where higher is worse. `low` and `high` are its 95% interval."""

    score: float
    metric: str
    depth: str
    low: float | None
    high: float | None
    rank: int | None


def _pick_analyses(
    values: Mapping[str, Any],
) -> tuple[Size | None, Speed | None, Sensitivity | None]:
    return (
        _pick(Size, values.get("size")),
        _pick(Speed, values.get("speed")),
        _pick(Sensitivity, values.get("sensitivity")),
    )


@dataclass(frozen=True)
class LayerReport:
    """One layer. An analysis that did not run is None."""

    name: str
    kind: str
    weights: str
    activations: str | None
    size: Size | None
    speed: Speed | None
    sensitivity: Sensitivity | None


@dataclass(frozen=True)
class Report:
    """What the analyses found. It prints as text, and displays in a notebook as a page."""

    headline: str
    size: Size | None
    speed: Speed | None
    sensitivity: Sensitivity | None
    layers: tuple[LayerReport, ...] = field(repr=False)
    details: Mapping[str, Any] = field(repr=False)
    """The whole JSON report."""
    _forms: Mapping[str, str] = field(repr=False, compare=False)

    @classmethod
    def _read(cls, stem: Path) -> Self:
        forms = _read_forms(stem, REPORT_SUFFIXES)
        details = json.loads(forms[".json"])
        layers = tuple(
            LayerReport(
                x["name"], x["kind"], x["weights"], x.get("activations"), *_pick_analyses(x)
            )
            for x in details["layers"]
        )
        totals = _pick_analyses(details["total"])
        return cls(details["verdict"]["headline"], *totals, layers, details, forms)

    def save(self, path: StrPath) -> None:
        """Writes a `.txt`, `.json`, `.csv` or `.html` file, whole or not at all."""
        write_text(path, self._forms[check_suffix(path, REPORT_SUFFIXES)])

    def __str__(self) -> str:
        return self._forms[".txt"].rstrip("\n")

    def _repr_html_(self) -> str:
        # Without allow-same-origin the page cannot reach the notebook, nor its style leak into it.
        return (
            '<iframe sandbox="allow-scripts" title="Quantization report" '
            'style="width: 100%; height: 720px; border: 0; resize: vertical" '
            f'srcdoc="{html.escape(self._forms[".html"])}"></iframe>'
        )


@dataclass(frozen=True)
class PlannedLayer:
    """How to quantize one layer. What is None is left to the options of `Model.quantize`."""

    name: str
    weights: str | None = None
    activations: str | None = None
    activation_scheme: str | None = None
    algorithm: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Plan:
    """A choice for each layer. Change one with `dataclasses.replace`, or write your own."""

    layers: tuple[PlannedLayer, ...]
    calibration_samples: int | None = None
    """How many samples at the start of the data are used; None for all."""
    model: Mapping[str, tuple[int, int]] | None = field(default=None, repr=False)
    """The weight matrix of each layer of the model that the plan is for."""
    report: Report | None = field(default=None, repr=False, compare=False)
    """What the planner predicted and measured for the plan as it made it."""

    @classmethod
    def _read(cls, path: Path, report: Report) -> Self:
        values = json.loads(path.read_bytes())
        layers = tuple(PlannedLayer(**entry) for entry in values["layers"])
        shapes = {name: tuple(shape) for name, shape in values.get("model", {}).items()}
        return cls(layers, values.get("calibration_samples"), shapes or None, report)

    def save(self, path: StrPath) -> None:
        """Writes the plan as JSON, whole or not at all."""

        def given(values: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in values.items() if value is not None}

        values = {
            "version": 1,
            "calibration_samples": self.calibration_samples,
            "layers": [given(dataclasses.asdict(layer)) for layer in self.layers],
            "model": self.model and dict(self.model),
        }
        write_text(path, json.dumps(given(values), indent=2) + "\n")

    def _repr_html_(self) -> str | None:
        return self.report._repr_html_() if self.report else None


@dataclass(frozen=True)
class SchemeResult:
    """What was measured of one scheme, or of the float model."""

    name: str
    bytes: int
    compression: float
    median_seconds: float
    speed_up: float
    metric: str
    value: float | None
    """The model's figure in `metric`; None if it is not finite."""
    acceptable: bool | None
    score: float | None

    @classmethod
    def _read(cls, values: Mapping[str, Any]) -> Self:
        accuracy = values["accuracy"]
        result = _pick(cls, {**values, "metric": accuracy["name"], "value": accuracy["after"]})
        assert result is not None
        return result


@dataclass(frozen=True)
class Comparison:
    """A model measured under several schemes. It prints as text."""

    best: str
    best_acceptable: str | None
    original: SchemeResult = field(repr=False)
    schemes: tuple[SchemeResult, ...] = field(repr=False)
    details: Mapping[str, Any] = field(repr=False)
    """The whole JSON result."""
    _forms: Mapping[str, str] = field(repr=False, compare=False)

    @classmethod
    def _read(cls, stem: Path) -> Self:
        forms = _read_forms(stem, COMPARISON_SUFFIXES)
        details = json.loads(forms[".json"])
        original, *schemes = map(SchemeResult._read, [details["float"], *details["schemes"]])
        best = details["best"], details.get("best_acceptable")
        return cls(*best, original, tuple(schemes), details, forms)

    def save(self, path: StrPath) -> None:
        """Writes a `.txt`, `.json` or `.csv` file, whole or not at all."""
        write_text(path, self._forms[check_suffix(path, COMPARISON_SUFFIXES)])

    def __str__(self) -> str:
        return self._forms[".txt"].rstrip("\n")

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
