"""--qopt-plan and --qopt-auto. Each budget is checked again on the model that they write."""

import json
import re

import numpy as np
import pytest

from analysis_support import MODELS, Network, relative_error, report
from support import diagnostic, run, tool

FEW = "candidates=u3-affine-channel-f16,u4-affine-block32-f16,i8-symmetric-channel:dynamic,f16"


class Case:
    """A model and its samples, in files."""

    def __init__(self, folder, model, samples):
        self.folder, self.model, self.samples = folder, model, samples
        self.result, self.plan = folder / "auto.mlirbc", folder / "plan.json"
        np.save(folder / "x.npy", samples)
        self.data = f"data={folder}/x.npy"

    def save(self, name, array):
        np.save(self.folder / f"{name}.npy", array)
        return f"{name}={self.folder}/{name}.npy"

    def arguments(self, options):
        files = f"output={self.plan} report={self.folder}/report.json"
        flag = f"--qopt-auto={self.data} {files} {options}"
        return "qopt-opt", self.model, flag, "--emit-bytecode", "-o", self.result

    def auto(self, options):
        """Returns the outcome in the report."""
        self.stderr = tool(*self.arguments(options)).stderr
        return json.loads((self.folder / "report.json").read_text())["plan"]

    def nearest(self, options):
        """Returns the budget that the refusal of `options` offers."""
        before = set(self.folder.glob("*.*"))
        message = diagnostic(*self.arguments(options))
        assert set(self.folder.glob("*.*")) == before
        return re.search(r"cannot be met.*nearest budget that can is (\S+)", message)[1]

    def size(self):
        return report(self.result, "--qopt-analyze-size=weights=f32")["total"]["size"]

    def seconds(self):
        flag = f"--qopt-analyze-speed=weights=f32 {self.data}"
        return report(self.result, flag)["total"]["speed"]["seconds"]

    def outputs(self, samples=None):
        """Those of the float model and of the result; by default, on the last eighth."""
        if samples is None:
            samples = self.samples[len(self.samples) * 7 // 8 :]
        return run(self.model, samples)[0], run(self.result, samples)[0]

    def weights(self):
        return {e["name"]: e["weights"] for e in json.loads(self.plan.read_text())["layers"]}

    def assert_replays(self):
        flag = f"--qopt-quantize=plan={self.plan} {self.data} cache=none"
        replay = self.folder / "replay.mlirbc"
        tool("qopt-opt", self.model, flag, "--emit-bytecode", "-o", replay)
        assert replay.read_bytes() == self.result.read_bytes()


@pytest.fixture
def case(tmp_path):
    net = Network((64, 96, 64, 10))
    net.weights = [w / np.float32(np.sqrt(w.shape[1])) for w in net.weights]
    net.biases = [b / 10 for b in net.biases]
    (tmp_path / "float.mlir").write_text(net.ir())
    rng = np.random.default_rng(1)
    samples = rng.normal(size=(1600, 64)) * np.geomspace(0.05, 4, 64)
    return Case(tmp_path, tmp_path / "float.mlir", samples.astype(np.float32))


def log_softmax(logits):
    logits = logits.astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def divergence(expected, actual):
    p, q = log_softmax(expected), log_softmax(actual)
    return (np.exp(p) * (p - q)).sum(-1).mean()


def disagreement(expected, actual):
    return (expected.argmax(-1) != actual.argmax(-1)).mean()


def test_bytes_are_spent_and_the_plan_replays(case):
    outcome = case.auto("max-bytes=17%")
    size = case.size()
    assert 0.16 < size["bytes"] / size["float_bytes"] <= 0.17
    assert outcome["chosen"]["bytes"] == size["bytes"]
    assert (outcome["calibration_samples"], outcome["held_out_samples"]) == (1400, 200)
    assert outcome["gap"] < 1e-5
    measured = divergence(*case.outputs())
    assert outcome["chosen"]["measured_error"]["value"] == pytest.approx(measured, rel=1e-3)
    fitting = [point for point in outcome["uniform"] if point["bytes"] <= size["bytes"]]
    assert outcome["chosen"]["predicted_error"] < min(p["predicted_error"] for p in fitting)
    assert all("would" in layer["reason"] for layer in outcome["layers"])
    case.assert_replays()


def test_held_out_samples_do_not_calibrate(case):
    options = f"{FEW} max-bytes=20%"
    case.auto(options)
    first = case.result.read_bytes()
    case.samples[1400:] *= 50
    case.save("x", case.samples)
    case.auto(options)
    assert case.result.read_bytes() == first


def test_a_plan_that_fails_on_unlike_samples_is_repaired(case):
    options = "max-drop=3% metric=relative_error"
    case.auto(options)
    unlike, small = case.samples[:200, ::-1].copy(), case.size()["bytes"]
    assert 0.02 < relative_error(*case.outputs()) <= 0.03 < relative_error(*case.outputs(unlike))

    outcome = case.auto(f"{options} {case.save('eval-data', unlike)}")
    assert outcome["repairs"] > 0
    assert 0.02 < relative_error(*case.outputs(unlike)) <= 0.03
    assert case.size()["bytes"] > small


@pytest.mark.parametrize("metric", ["accuracy", "perplexity"])
def test_a_drop_is_measured_against_labels(case, metric):
    (logits,) = run(case.model, case.samples)
    labels = (logits + np.random.default_rng(2).gumbel(size=logits.shape)).argmax(-1)
    outcome = case.auto(f"{FEW} max-drop=1% metric={metric} {case.save('labels', labels)}")

    def score(output):
        if metric == "accuracy":
            return (output.argmax(-1) == labels[1400:]).mean()
        return np.exp(-log_softmax(output)[np.arange(200), labels[1400:]].mean())

    before, after = map(score, case.outputs())
    assert [outcome["metric"][key] for key in ("before", "after")] == pytest.approx(
        [before, after], rel=1e-4
    )
    assert (before - after if metric == "accuracy" else after - before) <= 0.01 * before
    assert case.size()["bytes"] < 0.3 * case.size()["float_bytes"]


def test_all_three_budgets_hold_under_each_criterion(case):
    budgets = "max-bytes=30% max-drop=5pt target=x86-64-v3 max-latency={}us"
    loose = case.auto("max-bytes=30%")
    limit = round(0.9 * loose["chosen"]["predicted_seconds"] * 1e6, 2)
    figures = {}
    for criteria in ("size", "speed", "accuracy"):
        outcome = case.auto(f"{budgets.format(limit)} criteria={criteria}")
        assert outcome["budgets"][1]["basis"] != "measured"
        size, seconds, outputs = case.size(), case.seconds(), case.outputs()
        assert size["bytes"] <= 0.3 * size["float_bytes"]
        assert seconds <= limit * 1e-6 + 1e-9
        assert disagreement(*outputs) <= 0.05
        figures[criteria] = size["bytes"], seconds, divergence(*outputs)
    for axis, criteria in enumerate(figures):
        assert figures[criteria][axis] == min(each[axis] for each in figures.values())


def test_latency_on_the_host_is_timed(case):
    profile = MODELS.parent / "Analysis" / "Inputs" / "profile.json"
    outcome = case.auto(f"{FEW} max-latency=100s target=host profile={profile}")
    (budget,) = outcome["budgets"]
    assert budget["basis"] == "measured"
    assert 0 < budget["value"] == outcome["chosen"]["measured_seconds"]
    assert budget["value"] != outcome["chosen"]["predicted_seconds"]


@pytest.mark.parametrize(
    ("others", "impossible"),
    [
        ("", "max-bytes=1k"),
        ("max-bytes=15% target=x86-64-v3", "max-latency=0.1us"),
        ("max-bytes=15% metric=relative_error criteria=size", "max-drop=0.1pt"),
    ],
)
def test_an_impossible_budget_gives_one_that_just_works(case, others, impossible):
    nearest = case.nearest(f"{FEW} {others} {impossible}")
    name, number, unit = re.fullmatch(r"(.*)=([\d.]+)(.*)", nearest).groups()
    assert case.nearest(f"{FEW} {others} {name}={float(number) * 0.998}{unit}") == nearest
    assert case.auto(f"{FEW} {others} {nearest}")["holds"]


def test_a_timed_refusal_leaves_room_for_noise(case):
    profile = MODELS.parent / "Analysis" / "Inputs" / "profile.json"
    message = diagnostic(*case.arguments(f"{FEW} max-latency=0s target=host profile={profile}"))
    units = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}
    timed, offered = (
        float(number) * units[unit]
        for number, unit in re.findall(r"(?:timed at |is max-latency=)([\d.]+) ?(\w+)", message)
    )
    assert offered == pytest.approx(1.1 * timed, rel=0.01)


def test_a_regression_is_planned_by_its_relative_error(case):
    # The last layer's outputs are so far apart that a softmax of them hides every error.
    net = Network((64, 96, 64, 10))
    net.biases[-1][0] = 1e4
    case.model.write_text(net.ir())
    outcome = case.auto("max-bytes=17% metric=relative_error")
    assert outcome["error_metric"] == "relative_error"
    error = relative_error(*case.outputs())
    assert outcome["chosen"]["measured_error"]["value"] == pytest.approx(error, rel=1e-3)
    assert outcome["chosen"]["predicted_error"] == pytest.approx(error, rel=0.3)


def test_a_layer_that_feeds_only_another_result_is_not_taken_to_be_free(case):
    hidden, last = "tensor<?x64xf32>", "tensor<?x10xf32>"
    text = case.model.read_text().replace(f") -> {last} {{", f") -> ({hidden}, {last}) {{")
    case.model.write_text(text.replace("return %y3 :", f"return %y2, %y3 : {hidden},"))
    options = "max-drop=2% metric=relative_error"
    case.auto(options)
    assert "result 0 does not depend on 'fc2' in the samples" in case.stderr
    expected, actual = (
        run(model, case.samples, results=2)[1] for model in (case.model, case.result)
    )
    assert relative_error(expected, actual) < 0.04
    case.auto(f"{options} result=1")
    assert case.stderr == ""


@pytest.mark.parametrize(("count", "phrase"), [(2, "1 held-out sample,"), (80, "10 held-out")])
def test_too_few_samples_for_the_drop_get_a_warning(case, count, phrase):
    case.save("x", case.samples[:count])
    case.auto(FEW)
    assert f"warning: max-drop=1% holds on {phrase}" in case.stderr


def test_held_out_nans_do_not_pass_for_agreement(case):
    case.samples[-3:, 0] = np.nan
    case.save("x", case.samples)
    case.auto(f"{FEW} max-bytes=20%")
    assert "warning: the float model gives NaN in 30 of 2000 values" in case.stderr
    case.samples[1400:, 0] = np.nan
    case.save("x", case.samples)
    assert "gives only NaN on the held-out samples" in diagnostic(*case.arguments(FEW))


def test_defaults_stand_in_for_missing_budgets(case):
    outcome = case.auto(FEW)
    assert (outcome["criteria"], outcome["budgets"][0]["given"]) == ("size", "1%")
    assert disagreement(*case.outputs()) <= 0.01

    case.auto(f"{FEW} criteria=accuracy")
    assert 0.2 < case.size()["bytes"] / case.size()["float_bytes"] < 0.3

    outcome = case.auto(f"{FEW} criteria=speed max-bytes=13%")
    assert "no plan keeps the default max-drop=1%" in case.stderr
    assert [budget["name"] for budget in outcome["budgets"]] == ["max-bytes"]


def test_pins_and_exclusions_are_kept(case):
    case.auto(f"{FEW} max-bytes=100% pin=fc*=ternary,fc1=bf16 exclude=fc2")
    assert case.weights() == {"fc0": "i2-symmetric-tensor-abs_mean", "fc1": "bf16", "fc2": "f32"}
    case.auto(f"{FEW} max-bytes=100% include=fc0 pin=fc1=bf16,fx2=f16")
    assert case.weights() == {"fc0": "f16", "fc1": "bf16", "fc2": "f32"}
    assert "pattern 'fx2' in 'pin' matches no layer" in case.stderr
    case.assert_replays()


def test_static_activations_and_rescaling_replay(case):
    case.auto("max-bytes=40% candidates=i8-symmetric-channel:static:smoothquant+bias_correction")
    assert relative_error(*case.outputs()) < 0.05
    case.assert_replays()


def test_a_float_plan_reports_the_float_size(case):
    case.auto("max-bytes=100% candidates=i8-symmetric-channel,f32")
    total = json.loads((case.folder / "report.json").read_text())["total"]["size"]
    assert total["bytes"] == total["float_bytes"]


@pytest.mark.parametrize(("flag", "applied"), [("plan=", False), ("auto=annotate ", True)])
def test_a_later_report_shows_the_outcome(case, flag, applied):
    result = report(case.model, f"--qopt-{flag}{case.data} {FEW} max-bytes=20%")
    assert result["plan"]["applied"] == applied
    assert any(layer["weights"] != "f32" for layer in result["layers"]) == applied


def test_tied_layers_stay_together_and_follow_one_pin(tmp_path):
    case = Case(tmp_path, MODELS / "gpt2.mlirbc", np.zeros(1))
    case.data = f"data={MODELS}/gpt2.inputs.npz"
    case.auto(f"{FEW} max-bytes=35% pin=lm_head=u5-affine-channel-f16")
    weights, size = case.weights(), case.size()
    assert weights["transformer.wte"] == weights["lm_head"] == "u5-affine-channel-f16"
    assert size["bytes"] <= 0.35 * size["float_bytes"]
    case.assert_replays()


def test_include_gives_way_to_a_pin_of_a_tied_layer(tmp_path):
    case = Case(tmp_path, MODELS / "gpt2.mlirbc", np.zeros(1))
    case.data = f"data={MODELS}/gpt2.inputs.npz"
    case.auto(f"{FEW} max-bytes=100% include=*.wpe pin=lm_head=bf16")
    assert case.weights()["transformer.wte"] == case.weights()["lm_head"] == "bf16"
    case.auto(f"{FEW} max-bytes=100% include=lm_head")
    assert set(case.weights().values()) == {"f32"}
    assert "'lm_head' stays in float, as it shares its weight with 'transformer.wte'" in case.stderr
