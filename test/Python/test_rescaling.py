"""AWQ and SmoothQuant: the rescaled model is the same function, and quantizes better."""

import re

import numpy as np
import pytest

from layer_forms import CHANNEL, FORMS, fake_quantize
from oracle import F32, Scheme
from support import ROOT, dense, opt, run, tensor_type, tool

CASES = ROOT / "test" / "Transforms" / "rescale.mlir"
CASES_DATA = CASES.parent / "Inputs" / "rescale.npy"
MODELS = ROOT / "test" / "Models"
FINE_INPUTS = "activations=dynamic activation-scheme=i16-symmetric-row"


@pytest.fixture
def quantize(tmp_path):
    def apply(model, samples, options, *before):
        np.save(tmp_path / "data.npy", samples)
        data = f"data={tmp_path / 'data.npy'} cache=none"
        flags = [f"{flag}={data}" for flag in before]
        return opt(model, *flags, f"--qopt-quantize={options} {data}")

    return apply


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def outliers(rows, columns=32, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, columns))
    x[:, 3] *= 60
    x[:, 17] = 25 + x[:, 17]
    return F32(x)


def weight(rows=32, columns=24, seed=1):
    return F32(np.random.default_rng(seed).normal(size=(rows, columns)))


def inverse_scales(ir, size=32):
    """The constant of the one multiply that was inserted."""
    (name,) = re.findall(r"linalg\.generic .* ins\(%\w+, (%\w+) :", ir)
    body = re.search(rf"{name} = arith.constant dense<\[(.*)\]> : tensor<{size}xf32>", ir)[1]
    return F32([float(number) for number in body.split(",")])


def chain(weights, element="f32", gain=None):
    """Eight rows through a gain, if any, and then layers with nothing between them."""
    x = last = tensor_type((8, len(weights[0])), element)
    lines, value = [], "%x"
    if gain is not None:
        lines.append(f"""
        %g = arith.constant {dense(gain, element)}
        %e = tensor.empty() : {x}
        %b = linalg.broadcast ins(%g : {tensor_type(gain.shape, element)}) outs(%e : {x})
            dimensions = [0]
        %h = linalg.mul ins(%x, %b : {x}, {x}) outs(%e : {x}) -> {x}""")
        value = "%h"
    for i, w in enumerate(weights):
        y = tensor_type((8, w.shape[1]), element)
        lines.append(f"""
        %w{i} = arith.constant {dense(w, element)}
        %z{i} = arith.constant dense<0.0> : {y}
        %y{i} = linalg.matmul {{qopt.name = "fc{i}"}}
            ins({value}, %w{i} : {last}, {tensor_type(w.shape, element)})
            outs(%z{i} : {y}) -> {y}""")
        value, last = f"%y{i}", y
    return f"func.func @main(%x: {x}) -> {last} {{{''.join(lines)}\nreturn {value} : {last}\n}}"


@pytest.mark.parametrize("producers", ["exclude=float_*", ""])
def test_every_fold_and_refusal_keeps_the_function(producers):
    options = f"weights=i16-symmetric-channel {FINE_INPUTS} {producers}"
    x = np.load(CASES_DATA)[:2]
    text = CASES.read_text()
    count = text[text.index("func.func @main(%x") :].split("{")[0].count(",") + 1
    scaled = opt(
        CASES, f"--qopt-quantize={options} algorithm=smoothquant data={CASES_DATA} cache=none"
    )
    assert "linalg.generic" in scaled[: scaled.index("@tied_gather")]
    results = [run(model, x, results=count, target="reference") for model in (scaled, CASES)]
    for index, (actual, expected) in enumerate(zip(*results, strict=True)):
        np.testing.assert_allclose(
            actual, expected, atol=1e-3 * np.abs(expected).max(), err_msg=f"result {index}"
        )


def test_smoothquant_matches_the_oracle_and_beats_no_scaling(quantize):
    w, x = weight(), outliers(8, seed=2)
    ir = quantize(chain([w]), outliers(256), "activations=dynamic algorithm=smoothquant")
    inverse = inverse_scales(ir)
    # Scales have six significant bits.
    mantissas, exponents = np.frexp(1 / inverse)
    scales = F32(np.ldexp(np.round(mantissas * 64) / 64, exponents))

    def simulate(x, w):
        return np.float64(fake_quantize(x, CHANNEL)) @ fake_quantize(w.T, CHANNEL).T

    (y,) = run(ir, x)
    assert error(y, simulate(x * F32(1 / scales), w * scales[:, None])) < 1e-5
    assert error(y, x @ w) < 0.75 * error(simulate(x, w), x @ w)


def test_awq_protects_the_columns_with_large_inputs(quantize):
    w, x = weight(), outliers(8, seed=2)
    ir = quantize(chain([w]), outliers(256), "weights=i4-symmetric-channel algorithm=awq")
    assert set(np.argsort(inverse_scales(ir))[:2]) == {3, 17}
    plain = x @ fake_quantize(w.T, Scheme("i4", axis=0)).T
    assert error(run(ir, x)[0], x @ w) < 0.6 * error(plain, x @ w)


@pytest.mark.parametrize("rounding", ["scale_search", "gptq"])
def test_awq_also_helps_the_other_roundings(quantize, rounding):
    w, x = weight(columns=96), outliers(8, seed=2)
    plain, scaled = (
        run(quantize(chain([w]), outliers(256), f"weights=u3-affine-channel algorithm={steps}"), x)
        for steps in (rounding, f"awq+{rounding}")
    )
    assert error(scaled[0], x @ w) < 0.9 * error(plain[0], x @ w)


def test_bias_correction_follows_the_rescaled_weight(quantize):
    w, x = weight(), outliers(8)
    shifts = []
    for steps in ("awq", "awq+bias_correction"):
        ir = quantize(chain([w]), x, f"weights=i3-symmetric-channel algorithm={steps}")
        shifts.append((run(ir, x)[0] - x @ w).mean(0))
    assert np.abs(shifts[1]).max() < 1e-3 * np.abs(shifts[0]).max()


@pytest.mark.parametrize("before", [(), ("--qopt-calibrate",)])
def test_static_ranges_are_those_of_the_divided_input(quantize, before):
    samples = outliers(256)
    options = "activations=static activation-scheme=i8-symmetric-tensor algorithm=smoothquant"
    ir = quantize(chain([weight()]), samples, options, *before)
    name = re.search(r"qopt\.quantize %\w+, (%\w+)", ir)[1]
    scale = float(re.search(rf"{name} = arith.constant dense<(.*)> :", ir)[1])
    assert scale == pytest.approx(np.abs(samples * inverse_scales(ir)).max() / 127, rel=1e-5)
    assert ir.count("qopt.observe") == len(before)


def test_outdated_statistics_are_dropped(quantize):
    options = "activations=dynamic algorithm=smoothquant"
    ir = quantize(chain([weight()]), outliers(256), options, "--qopt-calibrate")
    assert "qopt.observe" in ir
    assert "qopt.statistics" not in ir


@pytest.mark.parametrize(
    ("word", "multiplies"), [("i8-symmetric-channel", 0), ("i8-symmetric-tensor", 1)]
)
def test_only_rows_with_their_own_scales_absorb_a_division(quantize, word, multiplies):
    first, second = weight(32, 32), weight(seed=3)
    first[:, 5] *= 20
    x = weight(256, 32, seed=4)
    ir = quantize(chain([first, second]), x, f"weights={word} activations=dynamic algorithm=awq")
    assert ir[ir.index('"fc0"}') :].count("linalg.generic") == multiplies
    assert error(run(ir, x[:8])[0], x[:8] @ first @ second) < 0.06


@pytest.mark.parametrize(("small", "multiplies"), [(1, 0), (3 * 2.0**-24, 1)])
def test_f16_folds_only_what_stays_exact(quantize, small, multiplies):
    """The last case has a gain whose quotient would lose bits as a subnormal."""
    gain = np.ones(32, np.float16)
    gain[3] = small
    x = outliers(256)
    w = weight().astype(np.float16)
    if multiplies:
        x[:, 3] *= 100
        gain[np.arange(32) != 3] = 2.0**-16
    x = x.astype(np.float16)
    ir = quantize(chain([w], "f16", gain), x, "weights=i4-symmetric-channel algorithm=awq")
    assert ir.count("linalg.generic") == multiplies
    if not multiplies:
        body = re.search(r"dense<\[(.*)\]> : tensor<32xf16>", ir)[1]
        folded = np.float16([float(number) for number in body.split(",")])
        assert folded[3] < 1
        assert (np.frexp(folded)[0] == 0.5).all()


def test_a_channel_that_was_never_active_is_safe_later(quantize):
    samples, w = outliers(256), weight()
    samples[:, 8] = 0
    w[9] = 0
    ir = quantize(chain([w]), samples, "activations=dynamic algorithm=smoothquant")
    x = outliers(8, seed=2)
    assert error(run(ir, x)[0], x @ w) < 0.01


def test_inputs_of_zeros_give_no_scales(quantize):
    ir = quantize(chain([weight()]), F32(np.zeros((8, 32))), "activations=dynamic algorithm=awq")
    assert "linalg.generic" not in ir


@pytest.mark.parametrize(
    "name",
    [
        "weight on the left",
        "broadcast to a dynamic batch",
        "generic with two reductions",
        "conv NCHW, strided and dilated",
        "conv NHWC on a transposed FCHW weight",
    ],
)
def test_forms_of_layers(quantize, name):
    form = FORMS[name]
    x, w = form.sample()
    # The first channel stands out.
    x[(slice(None) if form.row != {"axis": 1} else 0, *[0] * (x.ndim - 1))] *= 100
    model = form.write(w)
    ir = quantize(model, x, "weights=i16-symmetric-channel algorithm=awq")
    assert ir.count("linalg.generic") == model.count("linalg.generic") + 1
    assert error(run(ir, x, target="reference")[0], form.compute(x, w)) < 2e-4


@pytest.mark.parametrize("name", ["gpt2", "llama", "resnet"])
def test_exported_models_keep_their_outputs_and_their_ties(tmp_path, name):
    model, data = MODELS / f"{name}.mlirbc", MODELS / f"{name}.inputs.npz"
    options = f"--qopt-quantize=weights=i16-symmetric-channel {FINE_INPUTS}"
    plain = opt(model, options)
    scaled = tmp_path / "scaled.mlir"
    tool("qopt-opt", model, f"{options} algorithm=smoothquant data={data} cache=none", "-o", scaled)
    codes = r"arith\.constant .*xi16>"
    assert scaled.read_text() != plain
    assert len(re.findall(codes, scaled.read_text())) == len(re.findall(codes, plain))
    (y,) = run(scaled, *np.load(data).values(), target="reference")
    assert error(y, np.load(MODELS / f"{name}.output.npy")) < 5e-4
