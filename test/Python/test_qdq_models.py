"""Raises models that ONNX Runtime and PT2E quantized, and compares them with those frameworks."""

import json
import re

import numpy as np
import pytest

import qdq_models
import qopt
from doc_pages import read_blocks, run_page
from qdq_models import ATTENTION, COMMITTED, LAYERS, Case
from support import opt, run, tool

SELECT = "--qopt-cpu-pipeline=target=x86-64-v3 stop-after=select"
# The words of the weights and of the activations.
SCHEMES = {
    "ort_u8_channel": ("i8-symmetric-channel", "u8-affine-tensor"),
    "ort_i8_tensor": ("i8-symmetric-tensor", "i8-affine-tensor"),
    "stock_ort_u8_tensor": ("i8-symmetric-tensor", "u8-affine-tensor"),
    "pt2e_x86": ("i8-symmetric-channel", "u8-affine-tensor"),
    "stock_pt2e_xnnpack": ("i8-symmetric-tensor", "i8-affine-tensor"),
}


def raise_model(case, folder):
    path = folder / "raised.mlirbc"
    remarks = tool("qopt-opt", case.model, "--qopt-raise-qdq", "--emit-bytecode", "-o", path).stderr
    assert "and left 0; layers fully quantized: 6 of 6" in remarks
    assert remarks.count("remark:") == 1
    return path


def assert_within_a_step(got, want, step):
    assert np.ptp(want) > 20 * step
    np.testing.assert_allclose(got, want, rtol=0, atol=1.001 * step, strict=True)
    # A last bit seldom tips a value over to the next code, but a wrong zero point always does.
    assert np.mean(np.abs(got - want) < step / 100) >= 0.8


def analyze(model):
    passes = [f"--qopt-analyze-{name}=shapes=6x3x12x12" for name in ("size", "speed")]
    report = opt(model, *passes, "--qopt-report=output=- format=json", "-o", "/dev/null")
    return json.loads(report)["layers"]


def kernel_inputs(model):
    """The element type that each matmul or convolution kernel of the CPU pipeline reads."""
    text = opt(model, SELECT, "--mlir-print-op-generic")
    return re.findall(r'"qopt_kernel\.contract".* : \(tensor<[\d?x]*(\w+)>', text)


@pytest.mark.parametrize("name", COMMITTED)
def test_outputs_match_the_framework(name, tmp_path):
    case = Case.load(name)
    (got,) = run(raise_model(case, tmp_path), case.x)
    assert_within_a_step(got, case.y, case.step)


@pytest.mark.parametrize("name", ["ort_u8_channel", "stock_pt2e_xnnpack"])
def test_simulation_keeps_every_bit(name, tmp_path):
    case = Case.load(name)
    # Three times the calibrated range, so that the clamps have work.
    models = case.model, raise_model(case, tmp_path)
    before, after = (run(model, 3 * case.x, target="reference")[0] for model in models)
    np.testing.assert_array_equal(after, before, strict=True)


@pytest.mark.parametrize("name", COMMITTED)
def test_layers_get_integer_kernels(name, tmp_path):
    """AVX2 multiplies codes as 16-bit words. The sixth layer is depthwise, a generic kernel."""
    case = Case.load(name)
    assert "i16" not in kernel_inputs(case.model)
    model = raise_model(case, tmp_path)
    assert kernel_inputs(model) == ["i16"] * 5
    assert "= linalg.depthwise" in opt(model)
    assert "= linalg.depthwise" not in opt(model, SELECT)


@pytest.mark.parametrize("name", COMMITTED)
def test_integer_only_output(name, tmp_path):
    """Its biases and ties round differently, so an activation may tip over to the next code."""
    case = Case.load(name)
    text = opt(raise_model(case, tmp_path), "--convert-qopt-to-linalg=integer-only")
    assert len(re.findall(r"linalg\.\w*(?:conv|matmul).*xi8>, .*xi8>\) outs.*xi32>", text)) == 6
    (got,) = run(text, case.x)
    np.testing.assert_allclose(got, case.y, rtol=0, atol=2 * case.step, strict=True)
    assert np.mean(np.abs(got - case.y)) < case.step / 2


@pytest.mark.parametrize("name", COMMITTED)
def test_analyses_see_quantized_layers(name, tmp_path):
    model = raise_model(Case.load(name), tmp_path)
    layers = analyze(model)
    assert [layer["parameters"] for layer in layers] == [216, 288, 72, 64, 45, 400]
    assert {(layer["weights"], layer["activations"]) for layer in layers} == {SCHEMES[name]}
    assert not any(layer["assumed"] for layer in layers)
    if not name.startswith("stock"):
        assert [layer["name"] for layer in layers] == LAYERS


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_is_multiplied_in_integers(name, tmp_path):
    case = Case.load(name)
    model = opt(case.model, "--qopt-raise-qdq")
    assert kernel_inputs(model) == ["i16"] * 4
    assert_within_a_step(run(model, case.x)[0], case.y, case.step)


def test_input_is_quantized_once(tmp_path):
    """Stock torch-mlir reads the batch size off the codes, which must not keep them alive."""
    text = opt(raise_model(Case.load("stock_ort_u8_tensor"), tmp_path))
    assert "tensor.pad %arg0" in text
    assert "qopt.quantize %arg0" not in text


def test_raising_twice_changes_nothing(tmp_path):
    model = raise_model(Case.load("stock_ort_u8_tensor"), tmp_path)
    assert opt(model, "--qopt-raise-qdq") == opt(model)


def test_page(tmp_path):
    case = Case.load("ort_u8_channel")
    (tmp_path / "qdq.mlirbc").write_bytes(case.model.read_bytes())
    np.save(tmp_path / "x.npy", case.x)
    run_page("importing.md#quantized-models", tmp_path)
    assert_within_a_step(np.load(tmp_path / "y.npy"), case.y, case.step)


@pytest.mark.slow
def test_imports_of_the_page(tmp_path, monkeypatch):
    pytest.importorskip("torchao")
    pytest.importorskip("torch_mlir")
    import onnx
    import torch

    monkeypatch.chdir(tmp_path)
    onnx.save(qdq_models.onnx_network(), "model.onnx")
    x = qdq_models.images(4, seed=0)
    blocks = read_blocks("importing.md#quantized-models")
    blocks = [block.text for block in blocks if block.language == "python"]
    assert len(blocks) == 2
    for block, example in zip(blocks, (x, torch.from_numpy(x)), strict=True):
        exec(block, {"network": qdq_models.torch_network(), "batches": [example]})
        raise_model(Case(tmp_path / "qdq.mlirbc", x, x, 0), tmp_path)
        (tmp_path / "qdq.mlirbc").unlink()


@pytest.mark.slow
@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        *(
            {"activations": activations, "per_channel": per_channel}
            for activations in ("QUInt8", "QInt8")
            for per_channel in (False, True)
        ),
        {"activations": "QUInt8", "per_channel": False, "weights": "QUInt8"},
        {"activations": "QInt8", "per_channel": False, "ActivationSymmetric": True},
        {"activations": "QInt8", "per_channel": False, "AddQDQPairToWeight": True},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_onnx_runtime(options, stock, tmp_path):
    pytest.importorskip("torch_mlir")
    case = qdq_models.ort(tmp_path / "model.mlirbc", stock=stock, **options)
    model = raise_model(case, tmp_path)
    assert kernel_inputs(model) == ["i16"] * 5
    (got,) = run(model, case.x)
    assert_within_a_step(got, case.y, case.step)
    fused = qdq_models.run_onnx(tmp_path / "model.onnx", case.x, fused=True)
    assert_within_a_step(got, fused, case.step)


@pytest.mark.slow
def test_onnx_unsigned_zero_points_per_channel(tmp_path):
    """Stock torch-mlir takes the zero point 128 for -128, and computes something else."""
    pytest.importorskip("torch_mlir")
    options = {"activations": "QUInt8", "per_channel": True, "weights": "QUInt8"}
    case = qdq_models.ort(tmp_path / "model.mlirbc", **options)
    for model in case.model, raise_model(case, tmp_path):
        assert_within_a_step(run(model, case.x)[0], case.y, case.step)
    stock = qdq_models.ort(tmp_path / "stock.mlirbc", stock=True, **options)
    remarks = tool("qopt-opt", stock.model, "--qopt-raise-qdq").stderr
    assert "its zero point must be a code of u8, got -128" in remarks


@pytest.mark.slow
def test_onnx_unsigned_zero_points_that_vary_are_refused():
    pytest.importorskip("torch_mlir")
    from onnx import parser

    model = parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        main (uint8[2, 3] q, float[3] s, uint8[3] z) => (float[2, 3] y) {
            y = DequantizeLinear(q, s, z)
        }""")
    with pytest.raises(qopt.ModelImportError, match="zero points 'z' must be an initializer"):
        qopt.from_onnx(model)


@pytest.mark.slow
def test_onnx_weights_that_are_quantized_in_the_graph(tmp_path):
    pytest.importorskip("torch_mlir")
    case = qdq_models.ort(tmp_path / "model.mlirbc", "QInt8", True, AddQDQPairToWeight=True)
    assert qopt.load(case.model).run_pipeline("qopt-raise-qdq").layers == tuple(LAYERS)
    assert_within_a_step(run(raise_model(case, tmp_path), case.x)[0], case.y, case.step)


@pytest.mark.slow
@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"quantizer": "x86"},
        {"quantizer": "x86", "reduce_range": True},
        {"quantizer": "xnnpack"},
        {"quantizer": "xnnpack", "is_per_channel": True},
        {"quantizer": "xnnpack", "is_per_channel": True, "fold": False},
    ],
    ids=lambda options: "-".join([options["quantizer"], *list(options)[1:]]),
)
def test_pt2e(options, stock, tmp_path):
    pytest.importorskip("torchao")
    pytest.importorskip("torch_mlir")
    case = qdq_models.pt2e(tmp_path / "model.mlirbc", stock=stock, **options)
    model = raise_model(case, tmp_path)
    assert kernel_inputs(model) == ["i16"] * 5
    assert_within_a_step(run(model, case.x)[0], case.y, case.step)
    if not stock:
        assert [layer["name"] for layer in analyze(model)] == LAYERS


@pytest.mark.slow
def test_module_exported_while_training_is_refused():
    pytest.importorskip("torch_mlir")
    torch = pytest.importorskip("torch")
    network, x = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout()), torch.ones(2, 4)
    with pytest.raises(qopt.ModelImportError, match="evaluation mode"):
        qopt.from_torch(torch.export.export(network, (x,)).module(), [x])
    exported = torch.export.export(network.eval(), (x,)).module()
    assert qopt.from_torch(exported, [x]).layers == ("0",)
