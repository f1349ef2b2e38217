"""Post-training quantization: import a model, analyse it, quantize it within budgets and run it."""

from qopt._errors import Diagnostic, Error, ModelError, ModelImportError, QOptWarning
from qopt._import import from_onnx, from_torch
from qopt._load import load
from qopt._model import Model, Quantized
from qopt._results import (
    Comparison,
    LayerReport,
    Plan,
    PlannedLayer,
    Report,
    SchemeResult,
    Sensitivity,
    Size,
    Speed,
)
from qopt._tensors import TensorSpec
from qopt.compiled import CompiledModel

__all__ = [
    "Comparison",
    "CompiledModel",
    "Diagnostic",
    "Error",
    "LayerReport",
    "Model",
    "ModelError",
    "ModelImportError",
    "Plan",
    "PlannedLayer",
    "QOptWarning",
    "Quantized",
    "Report",
    "SchemeResult",
    "Sensitivity",
    "Size",
    "Speed",
    "TensorSpec",
    "from_onnx",
    "from_torch",
    "load",
]
