"""ONNX Runtime's float and int8 versions of a network.

Each comes with default settings and also tuned: with u8 activations, which its x86 convolutions
need to be fast, or through its transformer optimizer. qopt is compared with the faster.
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from networks.catalog import Batch, Files, Network, new_folder, read_batches
from timing import Contender, python_loop

FLOAT, INT8 = "ORT float", "ORT int8"
TUNED_FLOAT, TUNED_INT8 = "ORT float, tuned", "ORT int8, tuned"

# The model type, heads and width for the transformer optimizer.
_TRANSFORMERS = {
    "distilbert": ("bert", 12, 768),
    "minilm": ("bert", 12, 384),
    "gpt2": ("gpt2", 12, 768),
    "smollm2": ("gpt2", 9, 576),
}


def _versions(network: Network, files: Files, folder: Path) -> dict[str, Path]:
    paths = {FLOAT: files.onnx, TUNED_FLOAT: folder / "fused.onnx", INT8: folder / "int8.onnx"}
    if network.name in _TRANSFORMERS:
        return paths | {TUNED_INT8: folder / "int8-fused.onnx"}
    del paths[TUNED_FLOAT]
    return paths | {TUNED_INT8: folder / "int8-u8.onnx"}


def versions(network: Network, files: Files) -> dict[str, Path]:
    """Returns the file of each version. Each release of ONNX Runtime quantizes afresh."""
    return _versions(network, files, files.folder / f"ort-{ort.__version__}")


def _quantize_convolutional(paths: dict[str, Path], batches: list[Batch]) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        def __init__(self):
            self.remaining = iter(batches)

        def get_next(self):
            return next(self.remaining, None)

    prepared = paths[INT8].with_name("prepared.onnx")
    quantization.quant_pre_process(paths[FLOAT], prepared, skip_symbolic_shape=True)
    unsigned = {"activation_type": quantization.QuantType.QUInt8}
    for name, options in ((INT8, {}), (TUNED_INT8, unsigned)):
        quantization.quantize_static(prepared, paths[name], Reader(), per_channel=True, **options)
    prepared.unlink()


def _quantize_transformer(paths: dict[str, Path], architecture: tuple[str, int, int]) -> None:
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    fused = optimizer.optimize_model(str(paths[FLOAT]), *architecture)
    fused.save_model_to_file(str(paths[TUNED_FLOAT]))
    quantization.quantize_dynamic(paths[FLOAT], paths[INT8])
    # ONNX's shape inference does not know the fused ops, and so not their result types.
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(paths[TUNED_FLOAT], paths[TUNED_INT8], extra_options=options)


def write_versions(network: Network, files: Files) -> None:
    with new_folder(versions(network, files)[INT8].parent) as folder:
        paths = _versions(network, files, folder)
        if network.name in _TRANSFORMERS:
            _quantize_transformer(paths, _TRANSFORMERS[network.name])
        else:
            _quantize_convolutional(paths, read_batches(files.calibration))


class Session:
    def __init__(self, model: Path | bytes, threads: int):
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        self._session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])

    def __call__(self, batch: Batch):
        return self._session.run(None, batch)[0]

    def _bound_loop(self, batch: Batch):
        """Binds the inputs and the output ahead of the calls, which is the fastest way to call."""
        binding, output = self._session.io_binding(), self(batch)
        for key, array in batch.items():
            binding.bind_cpu_input(key, array)
        result = self._session.get_outputs()[0].name
        binding.bind_output(result, "cpu", 0, output.dtype, output.shape, output.ctypes.data)
        repeat = python_loop(self._session.run_with_iobinding, binding)
        repeat.keep_alive = batch, output
        return repeat

    def contender(self, name: str, batch: Batch) -> Contender:
        """The time that a model of one ReLU takes, for the call from Python, is not charged."""
        x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1]) for n in "xy")
        graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "idle", [x], [y])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
        idle = Session(model.SerializeToString(), 1)._bound_loop({"x": np.zeros(1, np.float32)})
        return Contender(name, self._bound_loop(batch), idle=idle)
