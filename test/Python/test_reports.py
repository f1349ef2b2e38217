"""The formats of --qopt-report, and its histograms."""

import csv
import io
import json
import re

import numpy as np
import pytest

from analysis_support import MODELS, WORDS, Network, report, round_trip, stored_bytes
from oracle import Oracle
from report_support import (
    HOSTILE_NAMES,
    analyses,
    budget,
    choice,
    made_up_outcome,
    named_network,
    point,
    with_outcome,
)
from support import opt


def write(model, *flags, options):
    return opt(model, *flags, f"--qopt-report={options}", "-o", "/dev/null")


def read_csv(model, *flags):
    return list(csv.DictReader(io.StringIO(write(model, *flags, options="format=csv"))))


def histograms(model, *flags, operand="weights"):
    result = json.loads(write(model, *flags, options="format=json histograms"))
    return [layer["histograms"][operand] for layer in result["layers"]]


def flatten(value, path=()):
    if not isinstance(value, dict):
        return {".".join(path): value}
    return {k: v for key in value for k, v in flatten(value[key], (*path, key)).items()}


def assert_same_rows(rows, objects):
    for row, entry in zip(rows, map(flatten, objects), strict=True):
        assert {key for key, cell in row.items() if cell} == set(entry)
        for key, value in entry.items():
            assert (row[key] if isinstance(value, str) else json.loads(row[key])) == value


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """A network, and its IR with the results of every analysis."""
    net = Network()
    *others, sensitivity = analyses(net, tmp_path_factory.mktemp("measured"))
    return net, opt(net.ir(), *others, f"{sensitivity} verify extra-metrics=bleu=32:30")


def test_a_name_stays_text_in_each_format():
    model = Network().ir().replace('"fc0"', r'"a\"\\b\0A\1B[2J é\FF"')
    assert report(model)["layers"][0]["name"] == 'a"\\b\n\x1b[2J é\ufffd'
    assert read_csv(model)[0]["name"] == r'a"\b\0A\1B[2J é\FF'
    rows = write(model, "--qopt-analyze-size", options="format=text").splitlines()
    first = next(i for i, row in enumerate(rows) if row.startswith("Layer "))
    assert rows[first + 3].startswith(r'a"\b\0A\1B[2J é\FF  i8-symmetric-channel')
    assert len({len(row) for row in rows[first : first + 5]}) == 1


def test_no_format_has_markup_formulas_or_control_codes(tmp_path):
    net, model = named_network(HOSTILE_NAMES)
    model = opt(model, *analyses(net, tmp_path))
    texts = {name: write(model, options=f"format={name}") for name in ("text", "json", "csv")}
    for text in texts.values():
        assert all(line.isprintable() for line in text.split("\n"))
    assert not set("<>&") & set(texts["json"])
    assert [layer["name"] for layer in json.loads(texts["json"])["layers"]] == HOSTILE_NAMES

    cells = [row["name"] for row in csv.DictReader(io.StringIO(texts["csv"]))]
    for name, cell in zip(HOSTILE_NAMES, cells, strict=False):
        assert not cell.lstrip().startswith(("=", "+", "-", "@", "\uff1d"))
        if name.isprintable():
            assert cell in (name, f"'{name}")
    assert cells[HOSTILE_NAMES.index('a,b;"c"')] == 'a,b;"c"'


def test_csv_has_every_figure_of_the_json(measured):
    _, model = measured
    result = report(model)
    expected = [layer | {"part": "layer"} for layer in result["layers"]]
    expected += [result[part] | {"part": part} for part in ("rest", "total")]
    verdict = result["verdict"]
    for key in ("headline", "tone", "statements"):
        del verdict[key]
    for comparison in (verdict["comparison"], verdict["plan_comparison"]):
        comparison["further"] = {metric["name"]: metric for metric in comparison["further"]}
    expected[-1]["verdict"] = verdict
    assert_same_rows(read_csv(model), expected)


def test_derived_figures_and_their_basis(measured):
    net, model = measured
    result = report(model)
    for layer, weight in zip(result["layers"], net.weights, strict=True):
        size, speed = layer["size"], layer["speed"]
        true = stored_bytes(weight, WORDS["i4-affine-channel"])
        assert size["bits_per_weight"] == pytest.approx(8 * true / weight.size)
        assert size["reduction"] == pytest.approx(weight.nbytes / true)
        assert size["saved_bytes"] == weight.nbytes - true
        assert size["saved_percent"] == pytest.approx(100 - 100 * true / weight.nbytes)
        assert speed["speed_up"] == pytest.approx(speed["float_seconds"] / speed["seconds"])
        assert [size["basis"], size["zstd_basis"]] == ["exact", "measured"]
        assert [speed["basis"], speed["ops_basis"]] == ["estimated", "exact"]
        assert layer["sensitivity"]["basis"] == "measured"
    assert result["rest"]["size"]["bytes"] == sum(bias.nbytes for bias in net.biases)


def test_the_users_figures_are_not_called_measured(measured):
    further = {m["name"]: m for m in report(measured[1])["verdict"]["comparison"]["further"]}
    assert [further["bleu"][key] for key in ("basis", "ratio_kept")] == ["supplied", 30 / 32]
    assert further["kl"]["basis"] == "measured"
    assert "ratio_kept" not in further["kl"]
    assert re.search(r"^bleu .* supplied$", write(measured[1], options="format=text"), re.M)


def test_a_float_layer_does_not_make_estimates_exact():
    flags = ["--qopt-quantize=exclude=fc0", "--qopt-analyze-sensitivity"]
    text = write(Network().ir(), *flags, options="format=text")
    assert re.search(r"^Layer +Rank +Noise\n +estimated$", text, re.M)


def test_the_verdict_follows_from_the_whole_model(measured):
    net, model = measured
    result = report(model)
    kept = np.mean(net.variants(WORDS["i4-affine-channel"])[-1].argmax(1) == net().argmax(1))
    assert kept < 0.95
    verdict, total = result["verdict"], result["total"]
    assert verdict["headline"].startswith(f"Not acceptable: {kept:.1%} of the agreement kept")
    assert write(model, options="format=text").startswith(verdict["headline"] + "\n")
    assert verdict["tone"] == "bad"
    assert verdict["comparison"]["drop_percent"] == pytest.approx(100 - 100 * kept, rel=1e-3)
    assert not verdict["comparison"]["acceptable"]
    gains = 0.3 * total["size"]["reduction"] / 8 + 0.2 * total["speed"]["speed_up"] / 10
    assert verdict["efficiency"] == pytest.approx(0.5 * kept + gains, rel=1e-3)


@pytest.mark.parametrize(
    "other", ["size=weights=f16", "speed=shapes=1x37 weights=int4_per_channel activations=dynamic"]
)
def test_figures_of_different_schemes_are_not_combined(measured, other):
    verdict = report(measured[1], f"--qopt-analyze-{other}")["verdict"]
    assert "efficiency" not in verdict
    assert "smaller" not in verdict["headline"]
    assert "different schemes" in verdict["statements"][0]["text"]


@pytest.mark.parametrize(("mode", "stale"), [("static", ["sensitivity"]), ("dynamic", [])])
def test_calibrating_again_outdates_scores_that_used_the_statistics(mode, stale, tmp_path):
    net = Network((37, 5))
    data, saved = net.save(tmp_path), tmp_path / "saved.mlirbc"
    model = opt(
        net.ir(),
        f"--qopt-calibrate={data}",
        f"--qopt-analyze-size=activations={mode}",
        f"--qopt-analyze-sensitivity={data} activations={mode}",
    )
    opt(model, "--emit-bytecode", "-o", saved)
    assert report(saved)["stale"] == []
    np.save(tmp_path / "x.npy", net.x * 3)
    assert report(saved, f"--qopt-calibrate={data}")["stale"] == stale


def test_attention_is_listed_apart_from_layers_and_qopt_ops():
    with np.load(MODELS / "gpt2.inputs.npz") as inputs:
        shapes = ",".join("x".join(map(str, array.shape)) for array in inputs.values())
    result = report(MODELS / "gpt2.mlirbc", f"--qopt-analyze-size=shapes={shapes}")
    blocks = sum("c_attn" in layer["name"] for layer in result["layers"])
    assert len(result["products"]) == 2 * blocks > 0
    assert result["ops"] == []


def test_attention_is_listed_when_only_its_sensitivity_is_known():
    options = f"data={MODELS}/gpt2.inputs.npz activations=dynamic depth=calibration"
    products = report(MODELS / "gpt2.mlirbc", f"--qopt-analyze-sensitivity={options}")["products"]
    assert products
    assert all(0 < product["sensitivity"]["score"] < 0.1 for product in products)


def test_terminal_columns_line_up_under_wide_characters():
    _, model = named_network(["層層", "abcd"])
    rows = re.findall(r"^\S{2,4} +i8-.*", write(model, "--qopt-analyze-size", options=""), re.M)
    assert [row.index("i8-") for row in rows] == [10, 12]


@pytest.mark.parametrize(
    "word",
    ["i8-affine-tensor", "i4-affine-channel", "u3-affine-block8-f16", "nf4-symmetric-block16"],
)
def test_weight_histograms(word):
    net, scheme = Network(), WORDS[word]
    assumed = histograms(net.ir(), f"--qopt-analyze-size=weights={word}")
    decoded = histograms(net.ir(), f"--qopt-quantize=weights={word}")
    oracle = Oracle(scheme)
    for weight, before, after in zip(net.weights, assumed, decoded, strict=True):
        for values, found in [(weight, before), (round_trip(weight, scheme), after)]:
            assert [found["min"], found["max"]] == [values.min(), values.max()]
            counts, _ = np.histogram(values.astype(np.float64), bins=100)
            assert found["counts"] == counts.tolist()
        assert [before["source"], after["source"]] == ["stored", "decoded"]
        before["clipping"].pop("clipped")
        assert before["clipping"] == after["clipping"]

        parameters = oracle.qparams(*oracle.range(weight))
        lower, upper = (
            oracle.fake_quantize(np.full_like(weight, end), parameters) for end in (-1e9, 1e9)
        )
        assert before["clipping"]["groups"] == parameters[0].size
        narrowest = [end.flat[np.argmin(upper - lower)] for end in (lower, upper)]
        for key, ends in [("outer", [lower.min(), upper.max()]), ("narrowest", narrowest)]:
            assert list(before["clipping"][key].values()) == pytest.approx(ends)


def test_weight_histograms_fold_batch_norms_as_quantizing_does():
    model, weights = MODELS / "resnet.mlirbc", "weights=i8-affine-channel"
    assumed = histograms(model, f"--qopt-analyze-size={weights}")
    decoded = histograms(model, f"--qopt-quantize={weights}")
    for before, after in zip(assumed, decoded, strict=True):
        assert before["clipping"]["outer"] == after["clipping"]["outer"]
        assert before["max"] == pytest.approx(after["max"], rel=0.02)


def test_clipped_weights_are_counted():
    net = Network()
    for weight, found in zip(
        net.weights, histograms(net.ir(), "--qopt-analyze-size=weights=ternary"), strict=True
    ):
        scale = np.abs(weight).mean()
        assert found["clipping"]["outer"]["upper"] == pytest.approx(scale, rel=1e-5)
        assert found["clipping"]["clipped"] == np.sum(np.abs(weight) > 1.5 * scale) > 0


def test_degenerate_weights():
    net = Network(widths=(4, 4, 4, 4))
    net.weights[0][:] = 0.5
    net.weights[1][0, :2] = [np.nan, np.inf]
    net.weights[2][0, :2] = [-3e38, 3e38]
    same, broken, huge = histograms(net.ir(), "--qopt-analyze-size")
    assert (same["min"], same["max"], same["counts"]) == (0.5, 0.5, [16])
    assert sum(broken["counts"]) == 14
    assert "clipping" not in broken
    assert (huge["counts"][0], huge["counts"][-1], sum(huge["counts"])) == (1, 1, 16)


@pytest.mark.parametrize("step", ["--qopt-analyze-speed=shapes=1x37 ", "--qopt-quantize="])
def test_activation_histograms(step, tmp_path):
    net = Network()
    config = "activations=static activation-scheme=i8-symmetric-tensor-percentile98"
    flags = [f"--qopt-calibrate={net.save(tmp_path)}", step + config]
    found = histograms(net.ir(), *flags, operand="activations")[0]
    assert [found["min"], found["max"]] == [net.x.min(), net.x.max()]
    counts, _ = np.histogram(net.x, bins=100)
    assert sum(found["counts"]) == net.x.size
    # The statistics do not say where in a bin, 1/128 of its value wide, a value lies.
    assert np.abs(np.cumsum(found["counts"] - counts)).max() <= 10
    limit = found["clipping"]["outer"]["upper"]
    assert limit == pytest.approx(np.percentile(np.abs(net.x), 98), rel=0.03)
    beyond = np.sum(np.abs(net.x) > limit * 127.5 / 127)
    assert found["clipping"]["clipped"] == pytest.approx(beyond, abs=5)


def planned(**changes):
    return with_outcome(Network().ir(), made_up_outcome(**changes), "--qopt-quantize")


def test_json_and_csv_have_every_figure_of_a_plan():
    model, outcome = planned(), made_up_outcome()
    plan = report(model)["plan"]
    lists = {key: plan.pop(key) for key in list(plan) if isinstance(plan[key], list)}
    assert lists["layers"] == outcome["layers"]
    assert lists["uniform"] == outcome["uniform"]
    for key in ("bytes_frontier", "latency_frontier"):
        assert [{"name": ""} | each for each in lists[key]] == outcome[key]
    assert [list(each.values()) for each in lists["budgets"]] == [
        ["max-bytes", "14%", 560_000, 550_000, "exact", True],
        ["max-latency", "12ms", 0.012, 0.0112, "measured", True],
        ["max-drop", "1pt", 0.01, 0.0025, "measured", True],
    ]
    assert plan["chosen"]["measured_error"] == {"value": 0.024, "low": 0.022, "high": 0.026}
    assert plan["metric"]["drop"] == {"value": 0.0025, "low": -0.001, "high": 0.006}
    for key in ("criteria", "applied", "calibration_samples", "held_out_samples", "gap", "repairs"):
        assert plan[key] == outcome[key]

    expected = [plan | {"part": "plan"}]
    expected += [each | {"part": f"plan.{key}"} for key in lists for each in lists[key]]
    assert_same_rows([row for row in read_csv(model) if row["part"].startswith("plan")], expected)


def test_a_missed_budget_leads_the_verdict():
    late = budget("max-latency", "1ms", 0.001, 0.01, measured=False)
    result = report(planned(budgets=[budget("max-drop", "0.5pt", 0.005, 0.0025), late]))
    verdict = result["verdict"]
    assert verdict["headline"].startswith("The plan exceeds max-latency: 7.27x smaller")
    assert (verdict["tone"], result["plan"]["holds"]) == ("bad", False)
    holds, doubt, missed = verdict["statements"][:3]
    assert [holds["tone"], doubt["tone"], missed["tone"]] == ["good", "warning", "bad"]
    assert "-0.10 pt to 0.60 pt, passes that limit" in doubt["text"]
    assert "does not hold: 10.0 ms (estimated) against a limit of 1.00 ms" in missed["text"]


def test_a_plan_does_not_speak_for_another_model():
    verdict = report(with_outcome(Network().ir(), made_up_outcome(applied=False)))["verdict"]
    assert verdict["headline"].startswith("Quality not measured")
    warning, plan, *_ = (statement["text"] for statement in verdict["statements"])
    assert "another model" in warning
    assert plan.startswith("The plan is within budget")


def test_a_plans_words_stay_text():
    model = planned(
        layers=[choice(name, reason=name) for name in HOSTILE_NAMES],
        uniform=[point(1000, 0.01, 0.1, name) for name in HOSTILE_NAMES],
        budgets=[budget("max-bytes", name, 1e6, 5e5) for name in HOSTILE_NAMES],
        notes=HOSTILE_NAMES,
    )
    texts = {name: write(model, options=f"format={name}") for name in ("text", "json", "csv")}
    for text in texts.values():
        assert all(line.isprintable() for line in text.split("\n"))
    assert not set("<>&") & set(texts["json"])
    layers = json.loads(texts["json"])["plan"]["layers"]
    assert [(each["name"], each["reason"]) for each in layers] == [(n, n) for n in HOSTILE_NAMES]
    for row in csv.DictReader(io.StringIO(texts["csv"])):
        for key in ("name", "reason", "given"):
            assert not row[key].lstrip().startswith(("=", "+", "-", "@", "\uff1d"))
