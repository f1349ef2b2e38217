"""Whole models through --convert-qopt-to-linalg and on to other compilers, and their pages."""

import re
import runpy

import numpy as np
import pytest

from doc_pages import run_page
from layer_forms import channels_last
from support import ROOT, dense, opt, run, tensor_type

EXAMPLE = ROOT / "python" / "examples" / "fashion_mnist"
MODELS = ROOT / "test" / "Models"
HYBRID = "--convert-qopt-to-linalg"
INTEGER_ONLY = f"{HYBRID}=integer-only"


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def float_ops(text):
    """The ops that make or read a float tensor, other than those that only use its shape."""
    lines = [line for line in text.splitlines() if re.search("tensor<[^>]*f32>", line)]
    return re.findall(r"= (linalg\.\w+|(?:arith|math|tensor)\.(?!dim|empty)\w+)", "\n".join(lines))


def signature(text):
    """The scale and zero point of each argument and result."""
    found = re.findall(r"qopt.scale = (\S+) : f32, qopt.zero_point = (\S+) : i32", text)
    return [(np.float32(scale), int(zero)) for scale, zero in found]


@pytest.fixture
def fashion(tmp_path):
    """Puts the files that the pages assume in `tmp_path`, and returns the test set."""
    load = runpy.run_path(str(EXAMPLE / "dataset.py"))["load"]
    images, labels = load("t10k")
    np.save(tmp_path / "samples.npy", load("train")[0][:512])
    np.save(tmp_path / "x.npy", images[:100])
    (tmp_path / "model.mlirbc").symlink_to(EXAMPLE / "model.mlirbc")
    return images, labels


def classify(model, images):
    """In batches, since the i32 sums of all the images at once take a gigabyte."""
    return np.concatenate([run(model, part)[0] for part in np.split(images, 4)]).argmax(1)


def test_the_demo_model_keeps_its_accuracy_in_integers(tmp_path, fashion):
    images, labels = fashion
    run_page("integer-only.md", tmp_path)
    right = np.sum(classify(EXAMPLE / "model.mlirbc", images) == labels)
    assert (len(labels), right >= 8800) == (10_000, True)

    text = (tmp_path / "integer.mlir").read_text()
    assert float_ops(text) == ["linalg.generic", "linalg.generic"]
    named = re.findall(r"(linalg\.(?:conv|matmul)\w*).*xi8>, .*xi8>\) outs.*xi32>", text)
    assert named == ["linalg.conv_2d_nchw_fchw"] * 2 + ["linalg.matmul"] * 2
    assert len(re.findall("pooling_nchw_max.*-> tensor<.*xi8>", text)) == 2
    assert np.sum(classify(tmp_path / "integer.mlir", images) == labels) >= right - 30

    text = (tmp_path / "bytes.mlir").read_text()
    assert "f32" not in re.sub(r"qopt.scale = \S+ : f32", "", text)
    assert "-> (tensor<?x10xi8>" in text
    scale, zero = signature(text)[0]
    codes = np.clip(np.rint(images / scale) + zero, -128, 127).astype(np.int8)
    assert np.sum(classify(tmp_path / "bytes.mlir", codes) == labels) >= right - 30

    planned = tmp_path / "planned.mlir"
    assert len(float_ops(planned.read_text())) == 2
    assert np.mean(run(planned, images[:500])[0].argmax(1) == labels[:500]) >= 0.88


def test_iree_runs_the_demo_model(tmp_path, fashion):
    run_page("other-compilers.md#iree", tmp_path)
    text = (tmp_path / "int8.mlir").read_text()
    assert len(re.findall(r"xi8>, tensor<\S*xi8>\) outs.*xi32>", text)) == 4
    images = fashion[0][:100]
    quantized = opt(
        EXAMPLE / "model.mlirbc", f"--qopt-quantize=activations=static data={tmp_path}/samples.npy"
    )
    got, (simulated,) = np.load(tmp_path / "y.npy"), run(quantized, images, flags=["--simulate"])
    assert relative_error(got, simulated) < 2e-3
    assert relative_error(got, run(EXAMPLE / "model.mlirbc", images)[0]) < 0.03


@pytest.mark.parametrize("intermediates", [False, True])
def test_a_residual_network_is_its_simulation(intermediates):
    data = MODELS / "resnet.inputs.npz"
    flags = [f"--qopt-quantize=activations=static data={data}"]
    flags += [f"--qopt-quantize-intermediates=data={data}"] * intermediates
    quantized = opt(MODELS / "resnet.mlirbc", *flags)
    text = opt(quantized, INTEGER_ONLY)
    assert float_ops(text) == ["linalg.generic", "linalg.generic"]
    assert not (intermediates and re.search("pooling.*xi32>", text))
    inputs = np.load(data).values()
    (got,), (simulated,) = run(text, *inputs), run(quantized, *inputs, flags=["--simulate"])
    assert relative_error(got, simulated) < 0.02
    assert relative_error(got, np.load(MODELS / "resnet.output.npy")) < 0.05


def tosa_network(x):
    """Returns a network on inputs like `x`, and its result in NumPy."""
    rng = np.random.default_rng(0)
    lines, values = [], {"%x": x}

    def constant(array, element="f32"):
        name, array = f"%c{len(values)}", np.asarray(array, {"f32": "f4", "i8": "i1"}[element])
        values[name] = array
        lines.append(f'{name} = "tosa.const"() <{{values = {dense(array, element)}}}>')
        lines.append(f": () -> {spell(name)}")
        return name

    def spell(name):
        return tensor_type(values[name].shape, "i8" if values[name].dtype == "i1" else "f32")

    def op(kind, operands, attributes, value):
        name = f"%v{len(values)}"
        values[name] = value
        types = ", ".join(map(spell, operands))
        lines.append(f"{name} = tosa.{kind} {', '.join(operands)} {{{attributes}}}")
        lines.append(f": ({types}) -> {spell(name)}")
        return name, value

    def padded(array, value=0):
        return np.pad(array, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=value)

    def windows(array):
        return np.lib.stride_tricks.sliding_window_view(array, (3, 3), (1, 2))

    zero = constant([0])
    pad = "pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>"
    conv = f"acc_type = f32, dilation = array<i64: 1, 1>, {pad}"
    kernel = f"kernel = array<i64: 3, 3>, {pad}"
    w, d, b = (rng.normal(size=shape) / 3 for shape in [(4, 3, 3, 2), (3, 3, 4, 1), 4])
    bias = constant(b)
    value = channels_last(padded(x), w.transpose(0, 3, 1, 2)) + b
    name, value = op("conv2d", ["%x", constant(w), bias, zero, zero], conv, value)
    limits = "min_val = 0.0 : f32, max_val = 6.0 : f32"
    skip, kept = op("clamp", [name], limits, value.clip(0, 6))
    value = channels_last(padded(kept), d.transpose(2, 3, 0, 1), groups=4) + b
    name, value = op("depthwise_conv2d", [skip, constant(d), bias, zero, zero], conv, value)
    gate, share = op("sigmoid", [name], "", 1 / (1 + np.exp(-value)))
    name, value = op("mul", [skip, gate, constant([0], "i8")], "", kept * share)
    name, value = op("add", [name, skip], "", value + kept)
    name, value = op("max_pool2d", [name], kernel, windows(padded(value, -np.inf)).max((4, 5)))
    value = np.nanmean(windows(padded(value, np.nan)), (4, 5))
    name, value = op("avg_pool2d", [name, zero, zero], f"acc_type = f32, {kernel}", value)
    body = "\n".join([*lines, f"return {name} : {spell(name)}"])
    return f"func.func @main(%x: {spell('%x')}) -> {spell(name)} {{\n{body}\n}}", value


def test_tosa_through_upstreams_lowering(tmp_path):
    x = np.random.default_rng(1).normal(size=(4, 6, 7, 2)).astype(np.float32)
    np.save(data := tmp_path / "x.npy", x)
    text, want = tosa_network(x)
    passes = "tosa-to-linalg-named, tosa-to-linalg, tosa-to-arith, tosa-to-tensor"
    text = opt(text, f"--pass-pipeline=builtin.module(func.func({passes}), canonicalize)")
    np.testing.assert_allclose(run(text, x)[0], want, rtol=1e-4, atol=1e-5)

    quantized = opt(text, f"--qopt-quantize=activations=static data={data}")
    mixed = opt(quantized, HYBRID)
    assert len(re.findall(r"conv_2d.*xi8>\) outs.*xi32>", mixed)) == 2
    assert relative_error(run(mixed, x)[0], want) < 0.02
    integer = opt(quantized, f"--qopt-quantize-intermediates=data={data}", INTEGER_ONLY)
    assert float_ops(integer) == ["linalg.generic", "linalg.generic"]
    assert relative_error(run(integer, x)[0], want) < 0.02
