"""qopt's float and quantized versions of a network."""

import subprocess
import sys
import time
from pathlib import Path

from native import compile_with_qopt, scratch_file
from networks.catalog import Batch, Files
from qopt.compiled import CompiledModel
from support import BIN_DIR, tool
from timing import Contender, python_loop

FLOAT, QUANTIZED, SIMULATED = "qopt float", "qopt quantized", "qopt simulated"

# A child's peak memory starts from its parent's, so a fresh, small process is the parent.
_PEAK_MEMORY = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)
sys.exit(status)
"""


def peak_memory(name: str, *args, **options) -> int:
    """Runs one of our tools, and returns its peak resident bytes."""
    command = [sys.executable, "-c", _PEAK_MEMORY, BIN_DIR / name, *args]
    return int(subprocess.check_output(command, **options))


def _quantize_command(files: Files, options: str, calibration: Path, output: Path) -> list:
    if "activations=static" in options:
        options += f' data="{calibration}"'
    return ["qopt-opt", files.model, f"--qopt-quantize={options}", "--emit-bytecode", "-o", output]


def quantize_for_timing(files: Files, options: str) -> Path:
    """Calibrates on one batch only, since the values of scales do not affect the time."""
    model = scratch_file(".mlirbc")
    tool(*_quantize_command(files, options, files.calibration / "0000.npz", model))
    return model


def quantize_and_run(files: Files, options: str, inputs: Path) -> tuple[Path, float, int]:
    """Goes from float bytecode to a first quantized result.

    Returns the quantized model, the seconds that it all took, and the peak resident bytes.
    """
    model, peaks = scratch_file(".mlirbc"), []
    start = time.perf_counter()
    for command in (
        _quantize_command(files, options, files.calibration, model),
        ["qopt-run", model, "--threads=1", f"--input={inputs}", "--output=/dev/null"],
    ):
        peaks.append(peak_memory(*command))
    return model, time.perf_counter() - start, max(peaks)


class Library:
    def __init__(self, model: Path, target: str, threads: int, *flags: str):
        library = compile_with_qopt(model, target, threads, *flags)
        self._model = CompiledModel(library)
        library.unlink()

    def _arguments(self, batch: Batch):
        return [batch[spec.name] for spec in self._model.inputs]

    def __call__(self, batch: Batch):
        return self._model(*self._arguments(batch))[0]

    def contender(self, name: str, batch: Batch) -> Contender:
        return Contender(name, python_loop(self._model.bind(*self._arguments(batch))))
