"""Post-training quantization: import a model, analyse it, quantize it within budgets and run it."""

from typing import TYPE_CHECKING

from qopt._errors import Diagnostic, Error, ModelError, ModelImportError, QOptWarning
from qopt._import import from_onnx, from_torch
from qopt._library import get_version as _get_version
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
from qopt.compiled import BoundCall, CompiledModel

__all__ = [
    "BoundCall",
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

# A type checker would take every misspelt name for a string.
if TYPE_CHECKING:
    __version__: str
else:

    def __getattr__(name: str) -> str:
        """Gives `__version__`, which is the library's, so that importing need not load it."""
        if name == "__version__":
            return _get_version()
        raise AttributeError(f"module 'qopt' has no attribute '{name}'")
