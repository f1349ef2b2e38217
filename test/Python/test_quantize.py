"""What --qopt-quantize makes of layers, against NumPy."""

import dataclasses
import re

import numpy as np
import pytest

from layer_forms import CHANNEL, FORMS, fake_quantize
from oracle import F32, FLOAT_TYPES, Oracle, Scheme
from support import ROOT, dense, opt, run, tool

MATMUL = FORMS["matmul"]


def assert_close(got, want, tolerance=2e-6):
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())


def layer_names(text):
    return re.findall(r'#qopt\.origin<"([^"]*)"', text)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_weights_in_blocks(form):
    x, w = form.sample()
    model = opt(form.write(w), "--qopt-quantize=weights=u4-affine-block4")
    stored = form.quantize_weight(w, Scheme("u4", affine=True, axis=1, block=4))
    assert_close(run(model, x)[0], form.compute(x, stored))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_dynamic_activations(form):
    x, w = form.sample()
    model = opt(form.write(w), "--qopt-quantize=activations=dynamic")
    want = form.compute(
        fake_quantize(x, Scheme("i8", **form.row)), form.quantize_weight(w, CHANNEL)
    )
    assert_close(run(model, x)[0], want)


@pytest.mark.parametrize("name", ["matmul", "conv NCHW, strided and dilated"])
def test_static_activations_clip_to_the_calibrated_range(name, tmp_path):
    form = FORMS[name]
    x, w = form.sample()
    np.save(tmp_path / "half.npy", x / 2)
    model = opt(form.write(w), f"--qopt-quantize=activations=static data={tmp_path}/half.npy")
    scheme = Scheme("u8", affine=True)
    seen = fake_quantize(x, scheme, bounds=Oracle(scheme).range(x / 2))
    assert_close(run(model, x)[0], form.compute(seen, form.quantize_weight(w, CHANNEL)))
    assert "qopt.observe" not in model


def test_dynamic_activations_take_the_blocks_of_the_weight():
    x, w = MATMUL.sample()
    model = opt(MATMUL.write(w), "--qopt-quantize=weights=i4-symmetric-block4 activations=dynamic")
    stored = MATMUL.quantize_weight(w, Scheme("i4", axis=1, block=4))
    assert_close(run(model, x)[0], fake_quantize(x, Scheme("i8", axis=1, block=4)) @ stored)


WORDS = {
    "per_tensor_affine": Scheme("i8", affine=True),
    "per_channel_affine": Scheme("i8", affine=True, axis=0),
    "per_tensor_symmetric": Scheme("i8"),
    "per_channel_symmetric": CHANNEL,
    "int4_per_tensor": Scheme("i4", affine=True),
    "int4_per_channel": Scheme("i4", affine=True, axis=0),
    "group_wise": Scheme("i8", affine=True, axis=1, block=32),
    "ternary": Scheme("i2"),
    "binary": Scheme("binary"),
    "mixed_precision": "f16",
    "bf16": "bf16",
    "u3-affine-block8-bf16": Scheme("u3", affine=True, axis=1, block=8, scale="bf16"),
    "u16-affine-channel": Scheme("u16", affine=True, axis=0),
    "nf4-symmetric-block4-f16": Scheme("nf4", axis=1, block=4, scale="f16"),
    "f4E2M1FN-symmetric-block4-f8E8M0FNU": Scheme("f4E2M1FN", axis=1, block=4, scale="f8E8M0FNU"),
    "f8E5M2-symmetric-channel-f8E4M3FN": Scheme("f8E5M2", axis=0, scale="f8E4M3FN"),
}


@pytest.mark.parametrize("word", WORDS)
def test_scheme_words(word):
    x, w = MATMUL.sample()
    scheme = WORDS[word]
    if isinstance(scheme, str):
        stored = F32(w.astype(FLOAT_TYPES[scheme]))
    else:
        bounds = Oracle(scheme).abs_mean(w) if word in ("ternary", "binary") else None
        stored = fake_quantize(w.T, scheme, bounds=bounds).T
    assert_close(run(opt(MATMUL.write(w), f"--qopt-quantize=weights={word}"), x)[0], x @ stored)


@pytest.mark.parametrize("data", ["f16", "bf16"])
def test_half_precision_models(data):
    x, w = MATMUL.sample(data)
    model = opt(MATMUL.write(w, data), "--qopt-quantize=activations=dynamic")
    want = F32(fake_quantize(x, CHANNEL, data)) @ F32(MATMUL.quantize_weight(w, CHANNEL, data))
    assert_close(run(model, F32(x), flags=["--simulate"])[0], want)


def normalize(form, w, axis, statistics):
    """The layer of `form`, followed by a batch norm in one op as older exporters write it."""
    model = form.write(w)
    result = re.search(r"return %y : (.*)", model)[1]
    rank, vector = result.count("x"), f"tensor<{statistics.shape[1]}xf32>"
    loops = ", ".join(f"d{i}" for i in range(rank))
    maps = [f"affine_map<({loops}) -> ({r})>" for r in [loops, *[f"d{axis}"] * 4, loops]]
    constants = [f"%s{i} = arith.constant {dense(row)}\n" for i, row in enumerate(statistics)]
    return model.replace(
        "return %y",
        f"""{"".join(constants)}
        %n = linalg.generic {{indexing_maps = [{", ".join(maps)}],
                             iterator_types = [{", ".join(['"parallel"'] * rank)}]}}
            ins(%y, %s0, %s1, %s2, %s3 : {result}, {", ".join([vector] * 4)}) outs(%y : {result}) {{
        ^bb0(%in: f32, %mean: f32, %var: f32, %gamma: f32, %beta: f32, %out: f32):
          %centred = arith.subf %in, %mean : f32
          %deviation = math.sqrt %var : f32
          %unit = arith.divf %centred, %deviation : f32
          %scaled = arith.mulf %gamma, %unit : f32
          %shifted = arith.addf %scaled, %beta : f32
          linalg.yield %shifted : f32
        }} -> {result}
        return %n""",
    )


@pytest.mark.parametrize(
    ("name", "axis"),
    [("matmul", 1), ("conv NHWC", 3), ("conv 1-D NCW", 1), ("depthwise NCHW", 1)],
)
@pytest.mark.parametrize("init", [None, "arith.constant dense<0.0>", "tensor.splat %zero"])
def test_batch_norm_is_folded_before_quantizing(name, axis, init):
    form = dataclasses.replace(FORMS[name], dynamic=0) if init else FORMS[name]
    x, w = form.sample()
    statistics = np.random.default_rng(1).normal(size=(4, w.shape[form.channels[0]])).astype(F32)
    statistics[1] = np.exp(statistics[1])
    statistics[2, 0] = 0  # A pruned channel.
    model, start = normalize(form, w, axis, statistics), 1.5 if init else 0
    if init:
        model = re.sub(r"linalg.fill .* ->", f"{init} :", model)
        model = model.replace("constant 0.0", "constant 1.5").replace("dense<0.0>", "dense<1.5>")
    model = opt(model, "--qopt-quantize=weights=i4-symmetric-tensor")
    assert "math.sqrt" not in model

    mean, variance, gamma, beta = statistics.astype(np.float64)
    factor = gamma / np.sqrt(variance)
    scaled = np.moveaxis(np.moveaxis(w, form.channels[0], -1) * F32(factor), -1, form.channels[0])
    y = form.compute(x, form.quantize_weight(scaled, Scheme("i4")))
    want = np.moveaxis(np.moveaxis(y, axis, -1) + beta + factor * (start - mean), -1, axis)
    assert_close(run(model, x)[0], want)


def test_a_norm_along_another_axis_is_not_folded():
    form = FORMS["conv 1-D NCW"]  # Its result has 5 channels and 5 positions.
    statistics = np.arange(1, 21, dtype=F32).reshape(4, 5)
    assert "math.sqrt" in opt(normalize(form, form.sample()[1], 2, statistics), "--qopt-quantize")


EXPORTS = ROOT / "test" / "Models"


@pytest.mark.parametrize("name", ["resnet", "distilbert", "gpt2", "llama", "onnx_bert"])
def test_every_layer_that_the_importer_named_is_quantized(name):
    path = EXPORTS / f"{name}.mlirbc"
    named = re.findall(r'linalg\..*qopt\.name = "([^"]*)"', opt(path))
    done = tool("qopt-opt", path, "--qopt-quantize=activations=dynamic")
    assert named
    assert layer_names(done.stdout) == named
    assert done.stderr == ""


@pytest.mark.parametrize("name", ["resnet", "plain_torch_mlir"])
def test_exported_batch_norm_keeps_its_function(name):
    path, word = EXPORTS / f"{name}.mlirbc", "--qopt-quantize=weights=i16-symmetric-channel"
    model = opt(path, word)
    assert model.count("math.rsqrt") < opt(path, f"{word} fold-batch-norm=false").count(
        "math.rsqrt"
    )
    (got,) = run(model, *np.load(EXPORTS / f"{name}.inputs.npz").values())
    assert_close(got, np.load(EXPORTS / f"{name}.output.npy"), 1e-3)


@pytest.mark.slow
def test_a_weight_of_more_than_2_to_the_31_bytes(tmp_path):
    rows, columns = 32768, 16385
    model = tmp_path / "large.mlir"
    small = MATMUL.write(np.zeros((10, 7), F32))
    text = re.sub(r'dense<"0x0+">', "dense_resource<w>", small).replace("x10x", f"x{rows}x")
    text = text.replace("<10x7x", f"<{rows}x7x").replace("x7x", f"x{columns}x")
    ramp = np.arange(1, columns + 1, dtype=F32)
    with model.open("w") as file:
        file.write(text + '\n{-# dialect_resources: {builtin: {w: "0x04000000')
        file.writelines(["00000000" * columns] * (rows - 1))
        file.write(ramp.tobytes().hex() + '"}} #-}')
    quantized = tmp_path / "large.mlirbc"
    opt(model, "--qopt-quantize", "--emit-bytecode", "-o", quantized)
    model.unlink()
    assert_close(run(quantized, np.ones((1, rows), F32))[0][0], ramp)
