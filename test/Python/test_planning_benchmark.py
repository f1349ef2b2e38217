"""The arithmetic of the planning benchmark, which needs none of its models."""

import json
import math

import numpy as np
import pytest

from budgets import metrics, parts, uniform
from budgets.subjects import Reference, score
from budgets.workshop import remember
from networks.catalog import Files, write_batches
from support import opt

SCALES = "f16", "f8E4M3FN"


def test_scores_of_known_distributions():
    p = np.array([[0.5, 0.25, 0.25], [0.1, 0.2, 0.7]])
    q = np.array([[0.25, 0.5, 0.25], [0.1, 0.2, 0.7]])
    # Logits are free to shift, here far enough to overflow a plain softmax.
    scores = metrics.score_sample(np.log(p) + 1000, np.log(q) - 1000, np.array([0, 2]))
    assert scores == pytest.approx(
        {
            "kl": math.log(2) / 8,
            "loss": -math.log(0.25 * 0.7) / 2,
            "float_loss": -math.log(0.5 * 0.7) / 2,
            "accuracy": 0.5,
            "float_accuracy": 1,
        }
    )


def test_nan_is_never_right():
    scores = metrics.score_sample(np.array([[1.0, 0.0]]), np.full((1, 2), np.nan), np.array([0]))
    assert math.isnan(scores["kl"])
    assert scores["accuracy"] == 0


def test_a_position_is_scored_on_the_next_token(tmp_path):
    """The model is sure that token t + 1 follows t, and the reference has no preference."""
    files = Files(tmp_path)
    write_batches(files.tuning, [{"input_ids": np.array([[2, 3, 0, 1]])}])
    reference, sample = Reference(files), files.tuning / "0000.npz"
    reference.folder.mkdir()
    np.savez(reference.head, weight=np.ones((4, 2)))
    np.save(reference.states(sample), np.ones((4, 2)))
    scores = score(lambda batch: 50 * np.eye(4)[(batch["input_ids"] + 1) % 4], files, [sample])
    assert metrics.perplexity(scores["loss"]) == pytest.approx(1)
    assert metrics.perplexity(scores["float_loss"]) == pytest.approx(4)
    assert metrics.perplexity_rise(scores).value == pytest.approx(-75)


@pytest.mark.parametrize(
    ("estimate", "truth"),
    [
        (metrics.ratio, 0.8),
        (lambda a, b: metrics.perplexity_rise({"loss": b, "float_loss": a}), 100 * (math.e - 1)),
        (lambda a, b: metrics.accuracy_drop({"accuracy": a, "float_accuracy": b}), 100),
    ],
)
def test_standard_errors_match_the_spread_of_repeated_experiments(estimate, truth):
    random = np.random.default_rng(0)
    shared, noise = random.normal(size=(2, 500, 64))
    found = [estimate(a, b) for a, b in zip(4 + shared + noise / 4, 5 + shared, strict=True)]
    values = [each.value for each in found]
    assert np.mean(values) == pytest.approx(truth, rel=0.01)
    assert np.mean([each.error for each in found]) == pytest.approx(np.std(values), rel=0.1)


@pytest.mark.parametrize(
    "scheme",
    [
        uniform.Scheme("u3", 48, "f16"),
        uniform.Scheme("i5", 16, "f8E4M3FN"),
        uniform.Scheme("u6", None, "f16"),
        uniform.Scheme("nf4", 32, "f16"),
    ],
)
def test_bytes_of_a_scheme_are_those_that_qopt_stores(scheme, tmp_path):
    report = tmp_path / "size.json"
    size = f"--qopt-analyze-size=parameters={7 * 101} row-length=101 weights={scheme.word}"
    opt("", size, f'--qopt-report=output="{report}"')
    assert (
        scheme.count_bytes([[7, 101]]) == json.loads(report.read_text())["total"]["size"]["bytes"]
    )


def test_contenders_are_the_finest_that_fit():
    def words(bits, exhaustive=False):
        return {each.word for each in uniform.list_contenders([[768, 3072]], bits, exhaustive)}

    def affine(element, *blocks):
        return {f"{element}-affine-block{n}-{s}" for n, s in zip(blocks, SCALES, strict=True)}

    def symmetric(element, *blocks):
        return {word.replace("affine", "symmetric") for word in affine(element, *blocks)}

    assert words(3.5) == affine("u3", 48, 24) | symmetric("i3", 32, 16)
    assert words(6) == affine("u5", 24, 16) | symmetric("i5", 16, 16)
    assert words(4.5) == affine("u4", 48, 24).union(
        *(symmetric(element, 32, 16) for element in ("i4", "nf4", "f4E2M1FN"))
    )
    more = {"u3-affine-block16-f16"}
    assert words(4.5, exhaustive=True) > words(4.5) | more


@pytest.mark.parametrize(
    ("kl", "size", "is_met"),
    [(0.5, 100, True), (0.51, 100, False), (0.1, 101, False), (math.nan, 100, False)],
)
def test_a_verdict_needs_both_the_kl_and_the_bytes(kl, size, is_met):
    ours, rival = {"bytes": size, "scores": {"kl": [kl, kl]}}, {"scores": {"kl": [0.5, 1.5]}}
    assert parts.compare_kl("", ours, rival, 100, 0.5, "").is_met == is_met


def test_only_finished_results_are_kept(tmp_path):
    with pytest.raises(ZeroDivisionError):
        remember(tmp_path, ["a"], lambda: {"value": 1 / 0})
    assert remember(tmp_path, ["a"], lambda: {"value": 1}) == {"value": 1}
    assert remember(tmp_path, ["a"], lambda: {"value": 2}) == {"value": 1}
    assert remember(tmp_path, ["b"], lambda: {"value": 3}) == {"value": 3}
