"""Statistics and calibrators, against NumPy."""

import json
import os
import re

import numpy as np
import pytest

from layer_forms import CHANNEL, FORMS, fake_quantize
from oracle import F32, Scheme
from support import dense, diagnostic, opt, run, tensor_type

U8 = Scheme("u8", affine=True)
MATMUL = FORMS["matmul"]
LAYER = MATMUL.write(MATMUL.sample()[1])


def observer(shape, arguments=""):
    spelled = tensor_type(shape)
    return f"""
    func.func @main(%x: {spelled}{arguments}) -> {spelled} {{
      %y = qopt.observe %x "x" : {spelled}
      return %y : {spelled}
    }}"""


def heavy_tailed(*shape):
    return np.random.default_rng(3).standard_t(4, shape).astype(F32)


def save(path, *arrays):
    if len(arrays) == 1:
        np.save(path.with_suffix(".npy"), arrays[0])
        return path.with_suffix(".npy")
    np.savez(path.with_suffix(".npz"), *arrays)
    return path.with_suffix(".npz")


def statistics(model, options):
    """The only entry of the table that calibration saves."""
    text = opt(model, f"--qopt-calibrate={options} save=-", "-o", os.devnull)
    (entry,) = json.loads(text)["observers"]
    return entry


def decode(runs):
    counts, runs = {}, list(runs)
    while runs:
        first, length, *runs = runs
        counts |= {first + i: n for i, n in enumerate(runs[:length]) if n}
        runs = runs[length:]
    return counts


def assert_describes(entry, values):
    values = values.ravel()
    index = (np.abs(values).view(np.int32) >> 16) * np.sign(values).astype(int)
    assert (entry["count"], entry["min"], entry["max"]) == (values.size, values.min(), values.max())
    assert entry["abs_sum"] == pytest.approx(np.abs(values).sum(dtype=np.float64), rel=1e-12)
    assert decode(entry["histogram"]) == dict(
        zip(*np.unique(index, return_counts=True), strict=True)
    )


def moving_average(values):
    average = float(values[0])
    for value in values[1:]:
        average += 0.01 * (float(value) - average)
    return average


def test_the_padding_of_a_last_batch_is_not_counted(tmp_path):
    x = heavy_tailed(10, 6)
    entry = statistics(observer((4, 6)), f"data={save(tmp_path / 'x', x)}")
    assert_describes(entry, x)
    assert entry["moving_max"] == pytest.approx(
        moving_average([batch.max() for batch in np.split(x, [4, 8])]), rel=1e-12
    )


def test_masked_positions_are_not_counted(tmp_path):
    x, mask = heavy_tailed(3, 5, 2), np.int64([[1, 1, 0, 0, 0], [1, 1, 1, 1, 1], [0, 1, 0, 1, 0]])
    x[mask == 0] = 1e6
    model = observer((None, None, 2), ', %m: tensor<?x?xi64> {qopt.name = "keep"}')
    entry = statistics(model, f"data={save(tmp_path / 'x', x, mask)} mask=keep")
    assert_describes(entry, x[mask == 1])


def test_runs_merge_through_ir_and_tables(tmp_path):
    x, model = heavy_tailed(12, 6), observer((2, 6))
    first, second = save(tmp_path / "first", x[:4]), save(tmp_path / "second", x[4:])
    whole = statistics(model, f"data={save(tmp_path / 'whole', x)}")
    exact = whole.pop("name"), whole.pop("histogram")
    calibrated = opt(model, f"--qopt-calibrate=data={first} save={tmp_path}/first.json")
    opt(model, f"--qopt-calibrate=data={second} save={tmp_path}/second.json")
    for merged in (
        statistics(calibrated, f"data={second}"),
        statistics(model, f"load={tmp_path}/first.json,{tmp_path}/second.json"),
    ):
        assert (merged.pop("name"), merged.pop("histogram")) == exact
        assert merged == pytest.approx(whole, rel=1e-12)
    assert opt(model, f"--qopt-calibrate=load={tmp_path}/first.json") == calibrated
    assert_describes(statistics(calibrated, f"data={second} reset"), x[4:])


def test_a_function_that_is_called_twice_sees_both_calls(tmp_path):
    callee = observer((1, 4)).replace("@main", "private @look")
    model = f"""{callee}
    func.func @main(%x: tensor<1x4xf32>) -> tensor<1x4xf32> {{
      %a = call @look(%x) : (tensor<1x4xf32>) -> tensor<1x4xf32>
      %twice = arith.addf %a, %a : tensor<1x4xf32>
      %b = call @look(%twice) : (tensor<1x4xf32>) -> tensor<1x4xf32>
      return %b : tensor<1x4xf32>
    }}"""
    x = heavy_tailed(3, 4)
    data = f"data={save(tmp_path / 'x', x)}"
    assert_describes(statistics(model, data), np.stack([x, 2 * x]))
    assert_describes(statistics(model.replace("private", ""), f"{data} entry=look"), x)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """Samples for a layer, and the layer with their statistics."""
    x = heavy_tailed(20000, 10) + F32(1)
    data = save(tmp_path_factory.mktemp("data") / "x", x)
    return x, opt(LAYER, f"--qopt-calibrate=data={data} batch=100")


def static_scale(model, word, method):
    text = opt(
        model, f"--qopt-quantize=activations=static activation-scheme={word} method={method}"
    )
    literal = re.search(r"dense<([^>]*)> : tensor<f32>", text)[1]
    return np.uint32(int(literal, 16)).view(F32) if "x" in literal else F32(literal)


def squared_error(x, scheme, low, high):
    return np.square(fake_quantize(x, scheme, bounds=(F32(low), F32(high))) - x).sum(dtype=float)


def test_closed_form_methods_for_activations(calibrated):
    x, model = calibrated
    batches = x.reshape(200, -1)
    lowest, highest = moving_average(batches.min(1)), moving_average(batches.max(1))
    for word, method, want, tolerance in [
        ("u8-affine", "min_max", np.ptp(x) / 255, 1e-6),
        ("i8-symmetric", "abs_mean", np.abs(x).mean(dtype=float) / 127, 1e-6),
        ("u8-affine", "moving_average", (highest - lowest) / 255, 1e-6),
        ("u8-affine", "percentile99", np.ptp(np.percentile(x, [0.5, 99.5])) / 255, 1e-3),
        ("i8-symmetric", "percentile", np.percentile(np.abs(x), 99.99) / 127, 1 / 128),
        ("i8-symmetric", "percentile100", np.abs(x).max() / 127, 1e-6),
    ]:
        assert static_scale(model, f"{word}-tensor", method) == pytest.approx(want, rel=tolerance)


@pytest.mark.parametrize("element", ["i4", "i8"])
def test_mse_for_activations_is_near_the_optimum(calibrated, element):
    x, model = calibrated
    scheme = Scheme(element)
    chosen = static_scale(model, f"{element}-symmetric-tensor", "mse") * scheme.limits[1]
    errors = [
        squared_error(x, scheme, 0, top) for top in np.abs(x).max() * np.geomspace(0.05, 1, 60)
    ]
    assert squared_error(x, scheme, 0, chosen) < 1.01 * min(errors)


def divergence(x, limit, qmax):
    """The documented KL divergence of clipping at `limit`, from the samples themselves."""
    top = np.abs(x).max()
    counts, edges = np.histogram(x[x != 0], 4096, (-top, top))
    centres = (edges[:-1] + edges[1:]) / 2
    kept = (counts > 0) & (np.abs(centres) <= limit)
    p = counts[kept].astype(float)
    _, cell = np.unique(np.rint(centres[kept] / limit * qmax), return_inverse=True)
    q = (np.bincount(cell, p) / np.bincount(cell))[cell]
    p[0] += counts[centres < -limit].sum()
    p[-1] += counts[centres > limit].sum()
    return np.sum(p * np.log(p / q))


def test_entropy_for_activations_is_near_the_optimum(calibrated):
    x, model = calibrated
    chosen = static_scale(model, "i8-symmetric-tensor", "entropy") * 127
    limits = np.abs(x).max() * np.arange(1, 257) / 256
    assert chosen < 0.8 * np.abs(x).max()
    assert divergence(x, chosen, 127) < 1.1 * min(divergence(x, limit, 127) for limit in limits)


def constant_ranges(w, scheme, method):
    """The ranges that the folder finds for the rows of `w`."""
    bounds = tensor_type(w.shape[:1])
    model = f"""
    func.func @main() -> ({bounds}, {bounds}) {{
      %w = arith.constant {dense(w)}
      %min, %max = qopt.range %w as <{scheme}, axis = 0> method <{method}>
          : {tensor_type(w.shape)} -> {bounds}
      return %min, %max : {bounds}, {bounds}
    }}"""
    return run(opt(model, "--qopt-fold"), results=2, target="reference")


def test_percentile_for_weights_is_exact():
    w = heavy_tailed(4, 501)
    w[0, 7] = np.nan
    want = np.nanpercentile(w.astype(float), [2.5, 97.5], axis=1)
    np.testing.assert_allclose(constant_ranges(w, "u8, affine", "percentile95"), want, rtol=1e-6)


def test_mse_for_weights_is_near_the_optimum():
    w, scheme = heavy_tailed(3, 2001), Scheme("u3", affine=True)
    ratios = np.geomspace(0.05, 1, 25)
    for row, low, high in zip(w, *constant_ranges(w, "u3, affine", "mse"), strict=True):
        grid = [(row.min() * a, row.max() * b) for a in ratios for b in ratios]
        best = min(squared_error(row, scheme, *bounds) for bounds in grid)
        assert squared_error(row, scheme, low, high) < 1.05 * best


def test_entropy_for_weights_is_the_optimum():
    w = heavy_tailed(2, 20000)
    for row, *ends in zip(w, *constant_ranges(w, "i4, symmetric", "entropy"), strict=True):
        best = min(divergence(row, np.abs(row).max() * k / 256, 7) for k in range(1, 257))
        assert divergence(row, np.abs(ends).max(), 7) == pytest.approx(best, rel=1e-3)


def test_the_method_option_reaches_weights():
    x, w = MATMUL.sample()
    limit = F32(np.percentile(np.abs(w), 80, axis=0))
    want = x @ fake_quantize(w.T, CHANNEL, bounds=(limit, limit)).T
    got = run(opt(LAYER, "--qopt-quantize=method=percentile80"), x)[0]
    np.testing.assert_allclose(got, want, atol=1e-4)


@pytest.mark.parametrize("method", ["min_max", "percentile", "mse", "entropy"])
def test_an_input_that_is_never_active_gives_a_finite_model(method, tmp_path):
    x, w = MATMUL.sample()
    data = save(tmp_path / "zeros", np.zeros_like(x))
    model = opt(LAYER, f"--qopt-quantize=activations=static method={method} data={data}")
    want = fake_quantize(x, U8, bounds=(F32(0), F32(0))) @ MATMUL.quantize_weight(w, CHANNEL)
    np.testing.assert_allclose(run(model, x)[0], want, atol=1e-4)


def test_a_failure_leaves_no_table(tmp_path):
    data = save(tmp_path / "x", heavy_tailed(4, 9))
    flag = f"--qopt-calibrate=data={data} save={tmp_path}/table.json"
    assert "x.npy" in diagnostic("qopt-opt", flag, stdin=LAYER)
    assert os.listdir(tmp_path) == ["x.npy"]
