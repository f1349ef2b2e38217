"""The package in one process with libraries that have their own LLVM, MLIR or OpenMP."""

import os

import numpy as np
import pytest

import qopt
from analysis_support import WORDS, Network, relative_error
from package_support import python

# The model is large enough to run on several threads.
START = """
import numpy as np, qopt
from analysis_support import Network, relative_error
from package_support import to_onnx
net = Network(widths=(256, 512, 64))
def check(y):
    assert relative_error(net(), np.asarray(y)) < 1e-5
"""
OURS = "check(qopt.load(net.ir().encode()).compile(threads=2)(net.x)[0])"
THEIRS = {
    "onnxruntime": """
import onnxruntime
session = onnxruntime.InferenceSession(to_onnx(net).SerializeToString())
check(session.run(None, {"x": net.x})[0])
""",
    "torch_mlir": "check(qopt.from_onnx(to_onnx(net)).compile(threads=2)(net.x)[0])",
    "torch": """
import torch
y = torch.from_numpy(net.x)
for w, b in zip(net.weights, net.biases):
    y = y @ torch.from_numpy(w).T + torch.from_numpy(b)
check(y)
""",
}


@pytest.mark.parametrize("first", ["ours", "theirs"])
@pytest.mark.parametrize(
    "name",
    ["onnxruntime", *(pytest.param(x, marks=pytest.mark.slow) for x in ("torch_mlir", "torch"))],
)
def test_either_can_be_loaded_first(name, first):
    pytest.importorskip(name)
    steps = [OURS, THEIRS[name]] if first == "ours" else [THEIRS[name], OURS]
    python("-c", "\n".join([START, *steps, *steps]), cwd=os.path.dirname(__file__))


@pytest.mark.slow
def test_a_torch_module_with_its_data_loader():
    torch = pytest.importorskip("torch")
    pytest.importorskip("torch_mlir")
    net = Network()
    module = torch.nn.Sequential(*(torch.nn.Linear(*w.shape[::-1]) for w in net.weights)).eval()
    for layer, weight, bias in zip(module, net.weights, net.biases, strict=True):
        layer.weight.data, layer.bias.data = torch.from_numpy(weight), torch.from_numpy(bias)
    x = torch.from_numpy(net.x)
    samples = torch.utils.data.TensorDataset(x, torch.from_numpy(net().argmax(1)))
    model = qopt.from_torch(module, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))

    loader = torch.utils.data.DataLoader(samples, batch_size=50)
    report = model.analyze(loader, labels=1, weights="i4-affine-channel")
    accuracy = np.mean(net([0, 1], WORDS["i4-affine-channel"]).argmax(1) == net().argmax(1))
    assert report.sensitivity.score == pytest.approx(1 - accuracy, rel=1e-3)
    assert model.calibrate(samples).to_bytes() == model.calibrate(net.x).to_bytes()

    compiled = model.quantize().compile()
    call = compiled.bind(x.requires_grad_())
    assert call._inputs[0].data == x.data_ptr()
    call()
    (y,) = call.results()
    assert torch.from_dlpack(y).data_ptr() == y.ctypes.data
    assert relative_error(net([0, 1], WORDS["i8-symmetric-channel"]), y) < 1e-6
    np.testing.assert_array_equal(compiled(x.bfloat16())[0], compiled(x.bfloat16().float())[0])
