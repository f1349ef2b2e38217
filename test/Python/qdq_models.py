"""Small models that ONNX Runtime and PT2E really quantize, and what those frameworks compute.

Run this file to regenerate the copies in test/Models/qdq, which the tests read without PyTorch or
torch-mlir. That needs both extras and the `models` dependency group.

    PYTHONPATH=python python test/Python/qdq_models.py
"""

import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import qopt
from support import ROOT

FOLDER = ROOT / "test" / "Models" / "qdq"
SHAPE = (3, 12, 12)
# Both networks have these layers. `tokens` multiplies a tensor of rank 3.
LAYERS = ["stem", "grouped", "depthwise", "point", "tokens", "head"]


@dataclass
class Case:
    """A model's file, an input, the framework's output, and the size of a step in that output."""

    model: Path
    x: np.ndarray
    y: np.ndarray
    step: float

    @staticmethod
    def load(name):
        arrays = np.load(FOLDER / f"{name}.npz")
        return Case(FOLDER / f"{name}.mlirbc", arrays["x"], arrays["y"], float(arrays["step"]))


def images(count, seed):
    return np.random.default_rng(seed).integers(-24, 40, (count, *SHAPE)).astype(np.float32) / 16


def save_stock(module, path):
    """Writes torch-mlir's own output, with none of our importers' names or simplifications."""
    text = module.operation.get_asm(print_generic_op_form=True, binary=True)
    command = ["mlir-opt-22", "--strip-debuginfo", "--emit-bytecode", "-o", path]
    subprocess.run(command, input=text, check=True)


def onnx_network():
    from onnx import TensorProto, helper, numpy_helper

    rng = np.random.default_rng(0)
    weights = []

    def layer(kind, name, source, shape, bias=0, **attributes):
        fan_in = shape[0] if kind == "MatMul" else np.prod(shape[1:])
        arrays = {f"{name}.weight": rng.normal(0, fan_in**-0.5, shape)}
        if bias:
            arrays[f"{name}.bias"] = rng.normal(0, 0.2, bias)
        weights.extend(numpy_helper.from_array(a.astype(np.float32), n) for n, a in arrays.items())
        return helper.make_node(kind, [source, *arrays], [name], **attributes)

    weights.append(numpy_helper.from_array(np.int64([0, 8, 9]), "rows"))
    nodes = [
        layer("Conv", "stem", "x", (8, 3, 3, 3), 8, pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["stem"], ["relu"]),
        layer("Conv", "grouped", "relu", (8, 4, 3, 3), 8, pads=[1, 1, 1, 1], group=2),
        helper.make_node("Add", ["grouped", "relu"], ["sum"]),
        layer("Conv", "depthwise", "sum", (8, 1, 3, 3), pads=[0, 0, 1, 1], group=8, strides=[2, 2]),
        layer("Conv", "point", "depthwise", (8, 8, 1, 1), 8),
        helper.make_node("MaxPool", ["point"], ["pool"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Reshape", ["pool", "rows"], ["sequence"]),
        layer("MatMul", "tokens", "sequence", (9, 5)),
        helper.make_node("Flatten", ["tokens"], ["flat"]),
        layer("Gemm", "head", "flat", (10, 40), 10, transB=1),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", *SHAPE])
    y = helper.make_tensor_value_info("head", TensorProto.FLOAT, ["batch", 10])
    graph = helper.make_graph(nodes, "main", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def onnx_attention():
    """Two layers, and two products of activations."""
    from onnx import numpy_helper, parser

    model = parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        main (float[batch, 3, 12, 12] x) => (float[batch, 3, 12, 10] head) {
            queries = MatMul(x, wq)
            keys = MatMul(x, wk)
            turned = Transpose<perm = [0, 1, 3, 2]>(keys)
            scores = MatMul(queries, turned)
            shares = Softmax(scores)
            head = MatMul(shares, keys)
        }""")
    rng = np.random.default_rng(0)
    for name in "wq", "wk":
        weight = rng.normal(0, 0.15, (12, 10)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


def run_onnx(path, x, *, fused):
    """Runs the graph as it is written, or `fused` into ONNX Runtime's integer kernels."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Without this its u8 x i8 kernels saturate on x86 CPUs that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not fused:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})[0]


def ort(
    path, activations, per_channel, *, stock=False, weights="QInt8", network=onnx_network, **extra
):
    """Also leaves the quantized ONNX file beside `path`."""
    import onnx
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": images(32, seed=1)}])

        def get_next(self):
            return next(self.batches, None)

    file = path.with_suffix(".onnx")
    quantization.quantize_static(
        network(),
        file,
        Reader(),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=per_channel,
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
        extra_options=extra,
    )
    model = onnx.load(file)
    if stock:
        from torch_mlir import ir, passmanager
        from torch_mlir.dialects import torch as torch_dialect
        from torch_mlir.extras import onnx_importer

        context = ir.Context()
        torch_dialect.register_dialect(context)
        info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
        module = info.create_module(context)
        onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
        passmanager.PassManager.parse(
            "builtin.module(torch-onnx-to-torch-backend-pipeline,"
            "torch-backend-to-linalg-on-tensors-backend-pipeline)",
            context,
        ).run(module.operation)
        save_stock(module, path)
    else:
        qopt.from_onnx(file).save(path)
    (step,) = (t for t in model.graph.initializer if t.name == "head_scale")
    x = images(6, seed=2)
    return Case(path, x, run_onnx(file, x, fused=False), onnx.numpy_helper.to_array(step).item())


def torch_network():
    import torch
    from torch import nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Conv2d(3, 8, 3, padding=1, bias=False)
            self.norm = nn.BatchNorm2d(8)
            self.grouped = nn.Conv2d(8, 8, 3, padding=1, groups=2)
            self.depthwise = nn.Conv2d(8, 8, 3, stride=2, padding=1, groups=8, bias=False)
            self.point = nn.Conv2d(8, 8, 1)
            self.tokens = nn.Linear(9, 5, bias=False)
            self.head = nn.Linear(40, 10)

        def forward(self, x):
            x = self.norm(self.stem(x)).relu()
            x = self.point(self.depthwise(self.grouped(x) + x))
            x = self.tokens(nn.functional.max_pool2d(x, 2).flatten(2))
            return self.head(x.flatten(1))

    torch.manual_seed(0)
    network = Network().eval()
    nn.init.normal_(network.norm.running_mean, std=0.2)
    nn.init.uniform_(network.norm.running_var, 0.2, 0.6)
    return network


def make_quantizer(name, **options):
    if name == "x86":
        from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

        config = x86.get_default_x86_inductor_quantization_config(**options)
        return x86.X86InductorQuantizer().set_global(config)
    from torchao.testing.pt2e import _xnnpack_quantizer as xnnpack

    config = xnnpack.get_symmetric_quantization_config(**options)
    return xnnpack.XNNPACKQuantizer().set_global(config)


def pt2e(path, quantizer, *, stock=False, fold=True, **options):
    import torch
    from torch_mlir import fx
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    x = torch.from_numpy(images(6, seed=2))
    axes = ({0: torch.export.Dim.DYNAMIC},)
    model = torch.export.export(torch_network(), (x,), dynamic_shapes=axes).module()
    model = prepare_pt2e(model, make_quantizer(quantizer, **options))
    with torch.no_grad():
        model(torch.from_numpy(images(32, seed=1)))
        model = convert_pt2e(model, fold_quantize=fold)
        y = model(x).numpy()
    if stock:
        save_stock(fx.export_and_import(model, x, output_type="linalg-on-tensors"), path)
    else:
        qopt.from_torch(model, [x], dynamic_shapes=axes).save(path)

    (last,) = model.graph.output_node().all_input_nodes
    if last.target == torch.ops.aten.linear.default:
        # The output is float. A step in the last layer's input moves it by at most this.
        step = last.args[0].args[1] * torch_network().head.weight.abs().max().item()
    else:
        step = last.args[1]
    return Case(path, x.numpy(), y, step)


# With one scale for each weight, stock torch-mlir makes quantized linalg ops of ONNX's layers.
COMMITTED = {
    "ort_u8_channel": partial(ort, activations="QUInt8", per_channel=True),
    "ort_i8_tensor": partial(ort, activations="QInt8", per_channel=False),
    "stock_ort_u8_tensor": partial(ort, activations="QUInt8", per_channel=False, stock=True),
    "pt2e_x86": partial(pt2e, quantizer="x86"),
    "stock_pt2e_xnnpack": partial(pt2e, quantizer="xnnpack", stock=True),
}
_attention = partial(ort, activations="QUInt8", per_channel=False, network=onnx_attention)
ATTENTION = {"ort_attention": _attention, "stock_ort_attention": partial(_attention, stock=True)}


def main():
    FOLDER.mkdir(exist_ok=True)
    for name, make in (COMMITTED | ATTENTION).items():
        with tempfile.TemporaryDirectory() as folder:
            case = make(Path(folder, "model.mlirbc"))
            (FOLDER / f"{name}.mlirbc").write_bytes(case.model.read_bytes())
        np.savez_compressed(FOLDER / f"{name}.npz", x=case.x, y=case.y, step=case.step)


if __name__ == "__main__":
    main()
