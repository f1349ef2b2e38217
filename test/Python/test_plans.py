"""Plan files, through --qopt-quantize and the analyses."""

import json

import numpy as np
import pytest

from analysis_support import MODELS, WORDS, Network, report, round_trip
from oracle import Scheme
from support import diagnostic, opt, run, tool

FOUR_LAYERS = (37, 21, 16, 9, 5)


@pytest.fixture
def save(tmp_path):
    """Writes a plan of entries, or of raw bytes, and returns the option that names it."""

    def write(*entries, raw=None, **keys):
        text = json.dumps({"version": 1, "layers": entries, **keys}, indent=1)
        (tmp_path / "plan.json").write_bytes(text.encode() if raw is None else raw)
        return f"plan={tmp_path}/plan.json"

    return write


def words(model, options):
    result = report(model, f"--qopt-quantize={options}", "--qopt-analyze-size")
    return [(layer["weights"], layer["activations"]) for layer in result["layers"]]


def test_each_layer_computes_with_its_own_scheme_and_a_silent_one_in_f16(save):
    net = Network(FOUR_LAYERS)
    plan = save(
        {"name": "fc3", "weights": "nf4-symmetric-block16", "algorithm": "rtn", "reason": "why"},
        {"name": "fc1", "weights": "f32"},
        {
            "name": "fc0",
            "weights": "int4_per_channel",
            "activations": "dynamic",
            "activation_scheme": "i4-symmetric-row",
        },
    )
    w = net.weights
    stored = [
        round_trip(w[0], WORDS["i4-affine-channel"]),
        w[1],
        w[2].astype(np.float16),
        round_trip(w[3], WORDS["nf4-symmetric-block16"]),
    ]
    y = round_trip(net.x, Scheme("i4", axis=0)).astype(np.float64)
    for weight, bias in zip(stored, net.biases, strict=True):
        y = y @ weight.T + bias
    (actual,) = run(opt(net.ir(), f"--qopt-quantize={plan}"), net.x)
    np.testing.assert_allclose(actual, y, atol=1e-5 * np.abs(y).max())


def test_options_apply_where_the_plan_is_silent(save):
    model = Network(FOUR_LAYERS).ir()
    plan = save(
        {"name": "fc0", "weights": "i4-affine-channel", "activations": "none"},
        {"name": "fc1", "activations": "dynamic", "activation_scheme": "i8-symmetric-tensor"},
        {"name": "fc2", "weights": "ternary"},
    )
    options = "weights=group_wise activations=dynamic activation-scheme=i4-symmetric-row"
    assert words(model, f"{plan} {options}") == [
        ("i4-affine-channel", "none"),
        ("i8-affine-block32", "i8-symmetric-tensor"),
        ("i2-symmetric-tensor-abs_mean", "i4-symmetric-row"),
        ("i8-affine-block32", "i4-symmetric-row"),
    ]
    assert [weights for weights, _ in words(model, f"{plan} method=mse exclude=fc3")] == [
        "i4-affine-channel-mse",
        "f16",
        "i2-symmetric-tensor-abs_mean",
        "f32",
    ]


def test_a_plan_gives_the_bytes_of_the_same_options(save, tmp_path):
    net = Network()
    data = net.save(tmp_path)
    config = {"weights": "i4-affine-channel", "activations": "static"}
    plan = save({"name": "fc0", **config}, {"name": "fc1", **config})
    direct = opt(net.ir(), f"--qopt-quantize=weights=i4-affine-channel activations=static {data}")
    assert opt(net.ir(), f"--qopt-quantize={plan} {data}") == direct

    # Only the static layer needs statistics.
    plan = save({"name": "fc0", "activations": "dynamic"}, {"name": "fc1", **config})
    assert "layer 'fc1' needs statistics" in diagnostic(
        "qopt-opt", f"--qopt-quantize={plan}", stdin=net.ir()
    )
    assert words(net.ir(), f"{plan} {data}") == [
        ("f16", "i8-symmetric-row"),
        ("i4-affine-channel", "u8-affine-tensor"),
    ]


def test_tied_layers_share_their_codes_unless_the_plan_parts_them(save):
    model = MODELS / "gpt2.mlirbc"
    before = report(model, "--qopt-analyze-size=weights=f32")
    table, head = before["layers"][0]["name"], before["layers"][-1]["name"]

    def quantize(*entries):
        flags = [f"--qopt-quantize={save(*entries)} weights=f32", "--qopt-analyze-size"]
        result = report(model, *flags)
        assert result["total"]["size"]["float_bytes"] == before["total"]["size"]["float_bytes"]
        ends = [result["layers"][0], result["layers"][-1]]
        remarks = tool("qopt-opt", model, *flags, "-o", "/dev/null").stderr
        return [end["weights"] for end in ends], ends[1]["size"]["bytes"], "own copy" in remarks

    int4, int8 = "i4-affine-channel", "i8-affine-channel"
    assert quantize({"name": head, "weights": int4}) == ([int4, int4], 0, False)
    schemes, head_bytes, remarked = quantize(
        {"name": head, "weights": int4}, {"name": table, "weights": int8}
    )
    assert schemes == [int8, int4]
    assert head_bytes > 0
    assert remarked


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_saved_on_windows(encoding, save):
    model = Network().ir().replace('"fc0"', r'"é{\":\FF"')
    entry = {"name": 'é{":\ufffd', "weights": "Int4_Per_Channel", "activations": "Dynamic"}
    text = json.dumps({"version": 1, "layers": [entry]}, indent=1, ensure_ascii=False)
    plan = save(raw=text.replace("\n", "\r\n").encode(encoding))
    assert words(model, plan) == [("i4-affine-channel", "i8-symmetric-row"), ("f16", "none")]


def refusal(plan):
    done = tool("qopt-opt", f"--qopt-quantize={plan}", stdin=Network().ir(), status=1)
    assert done.stdout == ""
    return done.stderr


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"weight": "f16"}, "layer 'fc0': unknown key 'weight'; did you mean 'weights'?"),
        ({"activation-scheme": "binary"}, "did you mean 'activation_scheme'?"),
        ({"weights": "int4_per_chanel"}, "did you mean 'int4_per_channel'?"),
        ({"weights": "mixed_precision"}, "must be one scheme"),
        ({"weights": "i8-symmetric-row"}, "weights take the granularity"),
        ({"weights": 8}, "'weights' must be a string"),
        ({"activations": "dinamic"}, "did you mean 'dynamic'?"),
        ({"activation_scheme": "i8-symmetric-row"}, "needs 'activations'"),
        ({"activations": "static", "activation_scheme": "i8-symmetric-row"}, "static activations"),
        ({"algorithm": "gtpq"}, "unknown algorithm 'gtpq'; did you mean 'gptq'?"),
        ({"name": "fc_0"}, "the model has no layer 'fc_0'; did you mean 'fc0'?"),
        ({"name": "fc1"}, "layer 'fc1' has two entries"),
    ],
)
def test_a_wrong_entry_is_refused(entry, message, save):
    assert message in refusal(save({"name": "fc0", **entry}, {"name": "fc1"}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ('{"version": 1,\n"layers": [],}', "not valid JSON: [2:"),
        ("[]", "expected an object"),
        ('{"version": 1, "layers": [{"name": "fc\\', "not valid JSON"),
        pytest.param("[" * 100_000, "levels deep", id="nested"),
        ('{"version": 2, "stages": []}', "it has version 2, and this qopt reads up to 1"),
        ('{"version": 1.5, "layers": []}', "'version' must be the number 1"),
        ('{"version": 1, "layer": []}', "did you mean 'layers'?"),
        ('{"version": 1}', "'layers' must be a list"),
        ('{"version": 1, "calibration_samples": 0, "layers": []}', "a positive integer"),
        ('{"version": 1, "layers": ["fc0"]}', "entry 1 of 'layers' must be an object"),
        ('{"version": 1, "layers": [{}]}', "entry 1 of 'layers': 'name' is missing"),
        ('{"version": 1, "layers": [],\n"layers": []}', "line 2 repeats the key 'layers'"),
        ('{"version": 1, "layers": [], "model": {"fc0": [21]}}', "must be [rows, columns]"),
    ],
)
def test_a_wrong_file_is_refused(text, message, save):
    assert message in refusal(save(raw=text.encode()))


def test_a_plan_for_another_model_is_refused_with_the_names_that_differ(save, tmp_path):
    assert words(Network().ir(), save(model={"fc0": [21, 37], "fc1": [5, 21]}))
    assert (
        "made for another model: this one lacks 'head'; it adds 'fc1'; "
        "it has another shape for 'fc0' (21x37, not 42x37)"
    ) in refusal(save(model={"fc0": [42, 37], "head": [5, 21]}))
    assert "no layer 'query', 'value';" in refusal(save({"name": "query"}, {"name": "value"}))
    assert "cannot read plan" in refusal(f"plan={tmp_path}/absent.json")
