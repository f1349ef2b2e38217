"""What --qopt-quantize makes of layers with an algorithm and data, against NumPy."""

import json
import os
import re
import shutil

import numpy as np
import pytest

from analysis_support import report
from doc_pages import run_page
from layer_forms import FORMS, fake_quantize
from oracle import F32, Oracle, Scheme
from support import ROOT, dense, opt, run, tensor_type, tool

WORD, SCHEME = "u3-affine-channel", Scheme("u3", affine=True, axis=0)


@pytest.fixture
def save(tmp_path):
    """Saves the arrays of a data set, and returns the option that names it."""

    def write(*arrays):
        path = tmp_path / f"data{len(list(tmp_path.glob('*.npz')))}.npz"
        np.savez(path, *arrays)
        return f"data={path}"

    return write


def quantize(model, algorithm, *options):
    return opt(model, f"--qopt-quantize=weights={WORD} algorithm={algorithm} {' '.join(options)}")


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())


def sample(rows=200, columns=24, outputs=10, seed=0):
    """Inputs whose columns are correlated, off centre and of unlike sizes, and a weight."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4)) @ rng.normal(size=(4, columns))
    x = (x + 0.3 * rng.normal(size=x.shape) + 1) * rng.lognormal(size=columns)
    return F32(x), F32(rng.normal(size=(outputs, columns)))


def linear(name, x, w, weight=None, init=None):
    """%NAME = x @ w.T, for a dynamic number of rows, which is %n."""
    weights = tensor_type(w.shape)
    inputs, result = (tensor_type([None, n]) for n in w.shape[::-1])
    return f"""
      %{name}_w = arith.constant {dense(w) if weight is None else weight}
      %{name}_0 = arith.constant 0.0 : f32
      %{name}_e = tensor.empty(%n) : {result}
      %{name}_z = linalg.fill ins(%{name}_0 : f32) outs(%{name}_e : {result}) -> {result}
      %{name} = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
          affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
          ins({x}, %{name}_w : {inputs}, {weights})
          outs({init or f"%{name}_z"} : {result}) -> {result} loc("{name}")"""


def by_channel(name, op, x, values):
    """%NAME = op(x, values), with a value for each column."""
    result = tensor_type([None, len(values)])
    return f"""
      %{name}_c = arith.constant {dense(values)}
      %{name}_e = tensor.empty(%n) : {result}
      %{name}_b = linalg.broadcast ins(%{name}_c : {tensor_type(values.shape)})
          outs(%{name}_e : {result}) dimensions = [0]
      %{name} = linalg.{op} ins({x}, %{name}_b : {result}, {result})
          outs(%{name}_e : {result}) -> {result}"""


def function(columns, body, results, extra="", name="@main"):
    """A function of %x. `results` maps each returned value to its number of columns."""
    x, types = tensor_type([None, columns]), [tensor_type([None, n]) for n in results.values()]
    return f"""
    func.func {name}(%x: {x}{extra}) -> ({", ".join(types)}) {{
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : {x}
      {body}
      return {", ".join(results)} : {", ".join(types)}
    }}"""


def single(w, extra=""):
    return function(w.shape[1], linear("y", "%x", w), {"%y": len(w)}, extra)


def corrected(x, w, seen):
    """The outputs for x of the rounded weight, less their mean error on `seen`."""
    q = np.float64(fake_quantize(w, SCHEME))
    return x @ q.T - (seen @ (q - w).T).mean(0)


def textbook_gptq(x, w):
    """Algorithm 1 of Frantar et al. (2022), with 1% damping."""
    oracle = Oracle(SCHEME)
    params = oracle.qparams(*oracle.range(w))
    hessian = np.float64(x.T) @ x
    hessian += 0.01 * hessian.diagonal().mean() * np.eye(len(hessian))
    upper = np.linalg.cholesky(np.linalg.inv(hessian)).T
    w = np.float64(w)
    for j in range(w.shape[1]):
        q = oracle.fake_quantize(w[:, j : j + 1], params)[:, 0]
        w[:, j:] -= np.outer((w[:, j] - q) / upper[j, j], upper[j, j:])
    return w


def test_gptq_is_as_good_as_the_papers_and_each_algorithm_beats_the_last(save):
    x, w = sample(outputs=40)
    data, errors = save(x), []
    for algorithm in ("scale_search", "gptq"):
        (stored,) = run(quantize(single(w), algorithm, data), np.eye(24, dtype=F32))
        assert max(len(np.unique(row)) for row in stored.T) <= 8
        errors.append(np.linalg.norm(x @ (stored - w.T)))
    nearest, paper = (
        np.linalg.norm(x @ (q - w).T) for q in (fake_quantize(w, SCHEME), textbook_gptq(x, w))
    )
    assert errors[1] <= paper < errors[0] < nearest


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_bias_correction_removes_the_mean_error_of_each_channel(form, save):
    """Each column's mean differs, so this also shows that inputs meet the right weights."""
    x, w = form.sample()
    numbers = np.arange(np.prod([w.shape[axis] for axis in form.channels], dtype=int))
    moved = np.moveaxis(np.zeros(w.shape), form.channels, range(len(form.channels)))
    moved += numbers.repeat(w.size // numbers.size).reshape(moved.shape)
    numbered = np.moveaxis(moved, range(len(form.channels)), form.channels)
    channel = np.rint(form.compute(np.ones(x.shape), numbered) * numbers.size / w.size)

    want = form.compute(np.float64(x), form.quantize_weight(w, SCHEME))
    error = want - form.compute(np.float64(x), w)
    for number in numbers:
        want[channel == number] -= error[channel == number].mean()
    assert_close(run(quantize(form.write(w), "bias_correction", save(x)), x)[0], want)


def test_gptq_uses_the_patches_of_each_group(save):
    """Two patches span so little that a group's own Hessian hides much of the error."""
    form = FORMS["conv grouped"]
    x, w = form.sample()
    x = np.broadcast_to(x[..., :1, :1], x.shape).copy()
    own, swapped = (
        np.linalg.norm(run(quantize(form.write(w), "gptq", save(seen)), x)[0] - form.compute(x, w))
        for seen in (x, x[:, ::-1])
    )
    assert own < swapped / 2


def stored_bytes(model):
    return report(model, "--qopt-analyze-size")["total"]["size"]["bytes"]


def test_a_correction_goes_into_the_bias_and_else_costs_a_new_one(save):
    x, w = sample()
    bias = F32(np.arange(10))
    model = function(24, linear("p", "%x", w) + by_channel("y", "add", "%p", bias), {"%y": 10})
    result = quantize(model, "bias_correction", save(x))
    assert_close(run(result, x)[0], corrected(x, w, x) + bias)
    assert stored_bytes(result) == stored_bytes(quantize(model, "rtn"))
    without = single(w)
    assert (
        stored_bytes(quantize(without, "bias_correction", save(x)))
        == stored_bytes(quantize(without, "rtn")) + bias.nbytes
    )


def test_a_layer_that_starts_from_its_input_is_corrected_after(save):
    x, w = sample(outputs=24)
    model = function(24, linear("y", "%x", w, init="%x"), {"%y": 24})
    assert_close(run(quantize(model, "bias_correction", save(x)), x)[0], x + corrected(x, w, x))


def test_algorithms_see_the_weight_with_its_batch_norm(save):
    x, w = sample()
    gain = F32(np.linspace(-2, 3, 10))
    model = function(24, linear("p", "%x", w) + by_channel("y", "mul", "%p", gain), {"%y": 10})
    result = quantize(model, "bias_correction", save(x))
    assert "linalg.mul" not in result
    assert_close(run(result, x)[0], corrected(x, w * gain[:, None], x))


def test_tied_layers_share_codes_and_each_gets_its_own_correction(save):
    x, w = sample(outputs=24)
    model = function(24, linear("a", "%x", w) + linear("b", "%a", w), {"%a": 24, "%b": 24})
    a, b = run(quantize(model, "bias_correction", save(x)), x, results=2)
    assert_close(a, corrected(x, w, x))
    assert_close(b, corrected(a, w, x @ w.T))
    assert stored_bytes(quantize(model, "gptq", save(x))) == stored_bytes(quantize(model, "rtn"))


def test_every_call_of_a_function_counts(save):
    x, w = sample(outputs=24)
    call = "func.call @step({}) : (tensor<?x24xf32>) -> tensor<?x24xf32>"
    model = function(24, linear("y", "%x", w), {"%y": 24}, name="private @step") + function(
        24, f"%a = {call.format('%x')}\n%b = {call.format('%a')}", {"%a": 24, "%b": 24}
    )
    a, _ = run(quantize(model, "bias_correction", save(x)), x, results=2)
    assert_close(a, corrected(x, w, np.concatenate([x, x @ w.T])))


def test_layers_too_wide_to_be_measured_together_take_a_run_each(save):
    x, w = sample(rows=6, columns=12_000, outputs=2)
    body = linear("a", "%x", w) + by_channel("h", "add", "%x", x[0]) + linear("b", "%h", -w)
    model = quantize(function(12_000, body, {"%a": 2, "%b": 2}), "bias_correction", save(x))
    a, b = run(model, x, results=2)
    assert_close(a, corrected(x, w, x))
    assert_close(b, corrected(x + x[0], -w, x + x[0]))


def test_a_layer_too_wide_for_a_hessian_gets_the_scale_search(save):
    x, w = sample(rows=2, columns=33_000, outputs=1)
    flag = f"--qopt-quantize=weights={WORD} algorithm=gptq {save(x)}"
    done = tool("qopt-opt", flag, stdin=single(w))
    assert "layer 'y' reads 33000 values at once, too many for a Hessian" in done.stderr
    assert done.stdout == quantize(single(w), "scale_search", save(x))


def test_masked_rows_and_rows_that_are_not_finite_never_count(save):
    x, w = sample()
    model, keep = single(w, ", %mask: tensor<?xi64>"), np.arange(len(x)) % 3
    ones = np.ones_like(keep)
    want = quantize(model, "gptq", save(x[keep != 0], ones[keep != 0]))
    assert quantize(model, "gptq", save(x, ones)) != want
    assert quantize(model, "gptq", save(x, keep), "mask=1") == want

    x[keep == 0, 5] = np.nan
    flag = f"--qopt-quantize=weights={WORD} algorithm=bias_correction {save(x, ones)}"
    done = tool("qopt-opt", flag, stdin=model)
    assert "in 67 of its 200 input rows" in done.stderr
    seen = x[keep != 0]
    assert_close(run(done.stdout, seen, ones[keep != 0])[0], corrected(seen, w, seen))


def test_the_padding_of_a_last_batch_never_counts(save):
    form = FORMS["transposed by indexing maps"]
    x, w = sample(rows=4, columns=10, outputs=7)
    model = quantize(form.write(w), "bias_correction", save(x))
    assert_close(run(model, x[:3])[0], corrected(x[:3], w, x))


def test_a_plan_gives_each_layer_its_algorithm_and_says_which_samples_calibrate(save, tmp_path):
    x, w = sample()
    model = function(24, linear("a", "%x", w) + linear("b", "%x", 2 * w), {"%a": 10, "%b": 10})
    plan = tmp_path / "plan.json"
    entries = [{"name": "a", "algorithm": "rtn"}, {"name": "b"}]
    plan.write_text(json.dumps({"version": 1, "calibration_samples": 45, "layers": entries}))
    a, b = run(quantize(model, "bias_correction", save(x), f"plan={plan}"), x, results=2)
    assert_close(a, x @ fake_quantize(w, SCHEME).T)
    assert_close(b, corrected(x, 2 * w, x[:45]))


def test_bytes_do_not_depend_on_threads_or_the_cache(tmp_path):
    models, cache = ROOT / "test" / "Models", tmp_path / "kept"

    def replay(*options):
        data = f"data={models}/gpt2.inputs.npz"
        return quantize(models / "gpt2.mlirbc", "gptq+bias_correction", data, *options)

    def entries():
        return {path: path.stat().st_ino for path in (cache / "moments").iterdir()}

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        want = replay("cache=none")
    finally:
        os.sched_setaffinity(0, cores)
    assert not (tmp_path / "cache").exists()
    replay(f"cache={cache}", "include=*mlp*")
    assert replay(f"cache={cache}") == want
    written = entries()
    assert replay(f"cache={cache}") == want
    assert entries() == written, "nothing is computed again"
    for path in list(written)[::2]:
        path.write_bytes(path.read_bytes()[:-1])
    assert replay(f"cache={cache}") == want


def test_the_cache_tells_data_weights_and_words_apart(save):
    x, w = sample()
    for data, weight, word in [(x, w, WORD), (x[:50], w, WORD), (x, -w, WORD), (x, w, "ternary")]:
        flag = f"--qopt-quantize=weights={word} algorithm=gptq {save(data)}"
        assert opt(single(weight), flag) == opt(single(weight), f"{flag} cache=none")


@pytest.mark.parametrize("name", ["gpt2", "resnet"])
def test_whole_models_come_closer_to_float_in_the_same_bytes(name):
    stem = ROOT / "test" / "Models" / name
    model, inputs = stem.with_suffix(".mlirbc"), np.load(f"{stem}.inputs.npz")
    nearest, solved = (
        quantize(model, algorithm, f"data={stem}.inputs.npz") for algorithm in ("rtn", "gptq")
    )
    want = np.load(f"{stem}.output.npy")
    errors = [np.linalg.norm(run(each, *inputs.values())[0] - want) for each in (nearest, solved)]
    assert errors[1] < 0.7 * errors[0]
    assert stored_bytes(solved) == stored_bytes(nearest)
    assert re.findall(r"= (\w+\.\w+)", solved) == re.findall(r"= (\w+\.\w+)", nearest)


def test_the_commands_of_the_manual(tmp_path):
    models = ROOT / "test" / "Models"
    shutil.copy(models / "gpt2.mlirbc", tmp_path / "model.mlirbc")
    shutil.copy(models / "gpt2.inputs.npz", tmp_path / "samples.npz")
    run_page("algorithms.md", tmp_path)
    w4, w8a8 = (stored_bytes(tmp_path / f"{name}.mlirbc") for name in ("w4", "w8a8"))
    assert w4 < w8a8 < (tmp_path / "model.mlirbc").stat().st_size
