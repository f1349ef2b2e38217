"""Reads a model from a file or from memory."""

from qopt._errors import Error, ModelImportError
from qopt._files import StrPath, absolute
from qopt._import import from_onnx
from qopt._library import library
from qopt._model import Model
from qopt._native import Module

_CHECKPOINT_SUFFIXES = (".gguf", ".h5", ".keras", ".pt", ".pt2", ".pth", ".safetensors", ".tflite")


def load(source: StrPath | bytes, *, entry: str | None = None) -> Model:
    """Reads MLIR text or bytecode, from a file or as bytes. A `.onnx` file goes to `from_onnx`.

    Args:
        source: The file, or its contents.
        entry: The model's function; by default `main`, or the only public one.

    Raises:
        ModelImportError: The file cannot be read, or is not valid.
    """
    if not isinstance(source, bytes) and absolute(source).suffix.lower() == ".onnx":
        return Model(from_onnx(source)._module, entry)
    if not isinstance(source, bytes) and absolute(source).suffix.lower() in _CHECKPOINT_SUFFIXES:
        raise ModelImportError(
            f"cannot read '{source}': qopt reads ONNX and MLIR; export the model to ONNX, "
            "or give its PyTorch module to qopt.from_torch"
        )
    library()  # Its absence is no fault of the model.
    try:
        module = (
            Module.parse(source) if isinstance(source, bytes) else Module.load(absolute(source))
        )
    except Error as error:
        places = (each.location for each in error.diagnostics if each.severity == "error")
        message = f"{place}: {error}" if (place := next(places, "")) else str(error)
        raise ModelImportError(message, error.diagnostics) from None
    return Model(module, entry)
