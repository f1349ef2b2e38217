"""A model, and the passes that make other models and reports of it."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeAlias

from qopt._data import Data, Labels, Spooled, find_inputs, spool
from qopt._errors import Error, ModelImportError
from qopt._files import StrPath, absolute, scratch
from qopt._library import CompareOptions, CompileOptions, library
from qopt._native import Module, OptionValue, Pass, encode, encode_list, unsigned
from qopt._results import COMPARISON_SUFFIXES, REPORT_SUFFIXES, Comparison, Plan, Report
from qopt._shards import run_passes
from qopt._tensors import TensorSpec
from qopt.compiled import CompiledModel

__all__ = ["Model", "ModelImportError", "Quantized", "read_generic"]

Activations: TypeAlias = Literal["none", "dynamic", "static"]
Criteria: TypeAlias = Literal["accuracy", "size", "speed"]
Words: TypeAlias = str | Iterable[str]


def _as_list(words: Any) -> list[str] | None:
    if words is None:
        return None
    return [words] if isinstance(words, str) else list(words)


def _as_choice(name: str, words: Any) -> list[str] | None:
    """As `_as_list`, for an option whose pass would take an empty list for its default."""
    if (listed := _as_list(words)) == []:
        raise ValueError(f"'{name}' is empty; give None for its default")
    return listed


def _write_reports(folder: Path) -> list[Pass]:
    return [Pass("qopt-report", {"output": folder / f"report{x}"}) for x in REPORT_SUFFIXES]


def _plan_file(plan: Plan | StrPath | None, folder: Path) -> Path | None:
    if isinstance(plan, Plan):
        plan.save(folder / "plan.json")
        return folder / "plan.json"
    if plan is None:
        return None
    if not isinstance(plan, str | os.PathLike):
        raise TypeError(f"expected a plan or its file, but got {type(plan).__name__}; use 'data='")
    return absolute(plan)


@dataclass(frozen=True)
class Quantized:
    """What `Model.auto_quantize` returns."""

    model: "Model"
    plan: Plan
    report: Report

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


class Model:
    """A model from `load`, `from_torch` or `from_onnx`.

    It never changes: a method returns a new model, which shares the weights that stay the same.
    It can be pickled, and used from several threads.

    `data` is a `.npy` or `.npz` file, a folder of those, one batch, or an iterable of batches. A
    batch is a tensor, a sequence of tensors or a mapping from the inputs' names. `labels` is a
    file, the labels of all samples, or their key or position in each batch. `**options` are the
    further options of the pass, with underscores for dashes, such as `mask` and `batch`.

    Methods raise `Error` and warn with `QOptWarning`. Remarks go to the logger `qopt`.
    """

    def __init__(self, module: Module, entry: str | None = None) -> None:
        self._module = module
        self._entry = entry

    def __repr__(self) -> str:
        return f"<qopt.Model of {len(self.layers)} layer(s)>"

    @functools.cached_property
    def _signature(self) -> tuple[tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
        return self._module.describe(self._entry)

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self._signature[0]

    @property
    def results(self) -> tuple[TensorSpec, ...]:
        return self._signature[1]

    @functools.cached_property
    def layers(self) -> tuple[str, ...]:
        """The names of the layers, in program order."""
        return self._module.list_layers()

    def save(self, path: StrPath) -> None:
        """Writes text if `path` ends in `.mlir`, and otherwise bytecode, whole or not at all."""
        suffix = Path(path).suffix.lower()
        if suffix == ".onnx":
            raise ValueError(f"cannot write '{path}': qopt writes MLIR, such as a .mlirbc file")
        self._module.save(absolute(path), text=suffix == ".mlir")

    def to_bytes(self, *, text: bool = False) -> bytes:
        """Returns the model as MLIR bytecode or text, which `load` reads."""
        return self._module.to_bytes(text=text)

    def _run(self, *passes: Pass) -> "Model":
        return Model(self._module.run_passes(passes), self._entry)

    def _spool(
        self, data: Data | None, labels: Labels | None, options: Mapping[str, object]
    ) -> AbstractContextManager[Spooled]:
        specs = () if data is None else self.inputs
        return spool(data, labels, specs, _as_list(options.get("inputs")))

    def run_pipeline(self, pipeline: str) -> "Model":
        """Runs any passes of `qopt-opt`, given as for its `--pass-pipeline`."""
        return Model(self._module.run_pipeline(pipeline), self._entry)

    def calibrate(
        self,
        data: Data,
        *,
        executor: Executor | None = None,
        shards: int | None = None,
        **options: OptionValue,
    ) -> "Model":
        """Returns the model with the statistics of its activations, as `--qopt-calibrate` does.

        Args:
            data: The samples to run it on.
            executor: Runs shards of the work, such as on a cluster. The result is the same.
            shards: How many shards the executor gets; 8 by default.
        """
        with self._spool(data, None, options) as samples:
            given = {"data": samples.data, "entry": self._entry, **options}
            passes = [Pass("qopt-calibrate", given)]
            return Model(run_passes(self._module, passes, executor, shards), self._entry)

    def analyze(
        self,
        data: Data | None = None,
        *,
        labels: Labels | None = None,
        weights: str | None = None,
        activations: Activations | None = None,
        activation_scheme: str | None = None,
        plan: Plan | StrPath | None = None,
        reference: "Model | None" = None,
        shapes: Words | None = None,
        size: bool | Mapping[str, OptionValue] = True,
        speed: bool | Mapping[str, OptionValue] = True,
        sensitivity: bool = True,
        executor: Executor | None = None,
        shards: int | None = None,
        **options: OptionValue,
    ) -> Report:
        """Finds each layer's size, speed and sensitivity, as it is or if it were quantized.

        Args:
            data: Samples to measure sensitivity on. They also give the shapes of dynamic inputs.
            labels: Their classes, to measure accuracy.
            weights: The scheme to assume for float layers; by default int8 for each channel.
            activations: How to assume that their inputs are quantized. `static` needs `calibrate`.
            activation_scheme: The scheme to assume for those.
            plan: A plan to assume instead.
            reference: The float model that this quantized one came from.
            shapes: Those of dynamic inputs if there is no data, as in `8x128` or `ids=8x128`.
            size: Whether to run `--qopt-analyze-size`, or its further options.
            speed: The same for `--qopt-analyze-speed`.
            sensitivity: Whether to run `--qopt-analyze-sensitivity`, which gets `options`.
            executor: Runs shards of the measurements, as for `calibrate`.
            shards: How many shards the executor gets.
        """
        if not sensitivity and (labels is not None or reference is not None):
            unread = "reference" if labels is None else "labels"
            raise TypeError(f"'{unread}' needs the sensitivity analysis")
        with self._spool(data, labels, options) as samples, scratch() as folder:
            assumed: dict[str, OptionValue] = {
                "weights": weights,
                "activations": activations,
                "activation_scheme": activation_scheme,
                "plan": _plan_file(plan, folder),
            }
            reading: dict[str, OptionValue] = {"data": samples.data, "entry": self._entry}
            reading |= {key: options.get(key) for key in ("batch", "inputs")}
            if labels is not None and reading["inputs"] is None:
                reading["inputs"] = find_inputs(data, labels, self.inputs)
            passes = []
            for name, choice in ("size", size), ("speed", speed):
                if choice is not False:
                    own = {"shapes": _as_list(shapes), **({} if choice is True else choice)}
                    passes.append(Pass(f"qopt-analyze-{name}", assumed | reading | own))
            if sensitivity:
                if reference is not None:
                    reference.save(folder / "reference.mlirbc")
                    assumed["reference"] = folder / "reference.mlirbc"
                measuring = {**assumed, **reading, "labels": samples.labels, **options}
                passes.append(Pass("qopt-analyze-sensitivity", measuring))
            elif unused := options.keys() - reading.keys():
                raise TypeError(f"'{min(unused)}' needs the sensitivity analysis")
            run_passes(self._module, [*passes, *_write_reports(folder)], executor, shards)
            return Report._read(folder / "report")

    def _run_planner(
        self,
        data: Data,
        labels: Labels | None,
        eval_data: Data | None,
        options: dict[str, Any],
        *,
        apply: bool,
    ) -> Quantized:
        if "output" in options:
            raise TypeError("the plan is returned; write it with its 'save', not with 'output'")
        if isinstance(pins := options.get("pin"), Mapping):
            options["pin"] = [f"{glob}={candidate}" for glob, candidate in pins.items()]
        for key in "pin", "exclude":
            options[key] = _as_list(options.get(key))
        for key in "candidates", "include":
            options[key] = _as_choice(key, options.get(key))
        if eval_data is None and options.get("inputs") is None:
            options["inputs"] = find_inputs(data, labels, self.inputs)
        own_labels, eval_labels = (labels, None) if eval_data is None else (None, labels)
        with (
            self._spool(data, own_labels, options) as samples,
            self._spool(eval_data, eval_labels, options) as held_out,
            scratch() as folder,
        ):
            given = {
                "data": samples.data,
                "eval_data": held_out.data,
                "labels": samples.labels or held_out.labels,
                "entry": self._entry,
                "annotate": apply or None,
                **options,
                "output": folder / "plan.json",
            }
            planner = Pass("qopt-auto" if apply else "qopt-plan", given)
            model = self._run(planner, *_write_reports(folder), Pass("qopt-strip"))
            report = Report._read(folder / "report")
            return Quantized(model, Plan._read(folder / "plan.json", report), report)

    def plan(
        self,
        data: Data,
        *,
        labels: Labels | None = None,
        eval_data: Data | None = None,
        max_bytes: int | str | None = None,
        max_drop: str | None = None,
        max_latency: str | None = None,
        criteria: Criteria | None = None,
        pin: Mapping[str, str] | Words | None = None,
        **options: OptionValue,
    ) -> Plan:
        """Chooses a scheme for each layer within the budgets, as `--qopt-plan` does.

        Args:
            data: The samples that calibrate. Without `eval_data`, the last eighth is held out.
            labels: The classes of `eval_data` if that is given, and else of `data`.
            eval_data: The samples that check the plan.
            max_bytes: As in `500_000`, `"80M"` or `"25%"`.
            max_drop: In the metric: absolute as `"1pt"`, or relative as `"1%"`.
            max_latency: As in `"20ms"`.
            criteria: What to make best within the budgets.
            pin: Fixed choices, from globs of layers to candidates.
        """
        budgets = {"max_bytes": max_bytes, "max_drop": max_drop, "max_latency": max_latency}
        given = {**budgets, "criteria": criteria, "pin": pin, **options}
        return self._run_planner(data, labels, eval_data, given, apply=False).plan

    def auto_quantize(
        self,
        data: Data,
        *,
        labels: Labels | None = None,
        eval_data: Data | None = None,
        max_bytes: int | str | None = None,
        max_drop: str | None = None,
        max_latency: str | None = None,
        criteria: Criteria | None = None,
        pin: Mapping[str, str] | Words | None = None,
        **options: OptionValue,
    ) -> Quantized:
        """Does `plan` and then `quantize`, reading the data once, as `--qopt-auto` does."""
        budgets = {"max_bytes": max_bytes, "max_drop": max_drop, "max_latency": max_latency}
        given = {**budgets, "criteria": criteria, "pin": pin, **options}
        return self._run_planner(data, labels, eval_data, given, apply=True)

    def quantize(
        self,
        plan: Plan | StrPath | None = None,
        *,
        data: Data | None = None,
        weights: str | None = None,
        activations: Activations | None = None,
        algorithm: str | None = None,
        include: Words | None = None,
        exclude: Words | None = None,
        **options: OptionValue,
    ) -> "Model":
        """Returns the model quantized as `--qopt-quantize` does, and without its statistics.

        Args:
            plan: A choice for each layer. The other arguments apply where it is silent.
            data: Samples, for algorithms and for static activations that are not yet calibrated.
            weights: The scheme; by default `i8-symmetric-channel`.
            activations: How the layers' inputs are quantized; by default they are not.
            algorithm: How codes are chosen, as in `"awq+gptq"`; by default by rounding.
            include: Globs of the layers to quantize.
            exclude: Globs of the layers to leave.
        """
        with self._spool(data, None, options) as samples, scratch() as folder:
            given = {
                "plan": _plan_file(plan, folder),
                "data": samples.data,
                "entry": self._entry,
                "weights": weights,
                "activations": activations,
                "algorithm": algorithm,
                "include": _as_choice("include", include),
                "exclude": _as_list(exclude),
                **options,
            }
            return self._run(Pass("qopt-quantize", given), Pass("qopt-strip"))

    def _target(self, target: str, threads: int, simulate: bool = False) -> CompileOptions:
        count = unsigned("threads", threads)
        return CompileOptions(encode(self._entry), encode(target), count, simulate)

    def compare(
        self,
        data: Data,
        schemes: Words | None = None,
        *,
        labels: Labels | None = None,
        activations: Activations | None = None,
        calibration_data: Data | None = None,
        criteria: str | None = None,
        mask: str | None = None,
        batch: int | None = None,
        iterations: int | None = None,
        target: str = "host",
        threads: int = 0,
    ) -> Comparison:
        """Quantizes, compiles and measures the model under each scheme: `qopt-run --compare`."""
        words = _as_list(schemes)
        with (
            self._spool(data, labels, {}) as samples,
            self._spool(calibration_data, None, {}) as calibration,
            scratch() as folder,
        ):
            texts = activations, criteria, samples.data, samples.labels, calibration.data, mask
            options = CompareOptions(
                self._target(target, threads),
                None if words is None else encode_list(words),
                *map(encode, texts),
                unsigned("batch", batch),
                unsigned("iterations", iterations),
                *(encode(folder / f"comparison{suffix}") for suffix in COMPARISON_SUFFIXES),
            )
            self._module.compare(options)
            return Comparison._read(folder / "comparison")

    def compile(
        self, *, target: str = "host", threads: int = 0, simulate: bool = False
    ) -> CompiledModel:
        """Compiles the model into this process.

        Args:
            target: `host`, `reference`, a CPU that this one can stand for, `vulkan` or `cuda`.
            threads: How many a call uses; 0 for one on each core.
            simulate: Whether to compute quantized layers in float.
        """
        executable = self._module.compile(self._target(target, threads, simulate))
        return CompiledModel._in_process(executable)

    def export(
        self, path: StrPath, *, name: str = "model", target: str = "host", threads: int = 1
    ) -> None:
        """Writes a shared library that runs without qopt, and its C header beside it.

        `name` prefixes its functions, and `CompiledModel(path)` loads it. Linking needs clang.
        """
        code = absolute(path)
        self._module.export(self._target(target, threads), name, code, code.with_suffix(".h"))


def read_generic(write: Callable[[BinaryIO], None]) -> Model:
    """Reads the model that an importer writes in generic op syntax.

    torch-mlir is built on a newer MLIR, whose bytecode and custom syntax MLIR 22 does not read.
    """
    library()  # Its absence is no fault of the model.
    with scratch() as folder:
        with (folder / "generic.mlir").open("wb") as stream:
            write(stream)
        try:
            return Model(Module.load(folder / "generic.mlir"))
        except Error as error:
            message = f"MLIR 22 cannot read the model: {error}"
            raise ModelImportError(message, error.diagnostics) from None
