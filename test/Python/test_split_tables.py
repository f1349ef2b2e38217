"""--qopt-split-tables keeps a model's function and bytes, and lets a plan do better."""

import json

import numpy as np
import pytest

from analysis_support import MODELS, WORDS, report, round_trip
from support import dense, diagnostic, opt, run, tensor_type, tool

SPLIT = "--qopt-split-tables=at=3,10"
PIECES = ["rows0-2", "rows3-9", "rows10-22"]
TABLE = np.random.default_rng(0).normal(size=(23, 16)).astype(np.float32)
IDS = np.arange(23)[::-1, None].copy()


def tied(table, lookup="extract", index="i64", bias=None):
    """The scores `table[ids] @ table.T + bias`, for ids of shape [n, 1]."""
    rows, width = table.shape
    weight, ids = tensor_type(table.shape), f"tensor<?x1x{index}>"
    states, scores = tensor_type((None, width)), tensor_type((None, rows))
    found = f"""%h = tensor.gather %w[%ids] gather_dims([0]) {{qopt.name = "embed"}}
        : ({weight}, {ids}) -> {states}"""
    if lookup == "extract":
        found = f"""%he = tensor.empty(%n) : {states}
        %h = linalg.generic {{
            indexing_maps = [affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, j)>],
            iterator_types = ["parallel", "parallel"], qopt.name = "embed"}}
            ins(%ids : {ids}) outs(%he : {states}) {{
        ^bb0(%id: {index}, %unused: f32):
          %row = arith.index_cast %id : {index} to index
          %column = linalg.index 1 : index
          %value = tensor.extract %w[%row, %column] : {weight}
          linalg.yield %value : f32
        }} -> {states}"""
    start = f"""%zero = arith.constant 0.0 : f32
      %start = linalg.fill ins(%zero : f32) outs(%ye : {scores}) -> {scores}"""
    if bias is not None:
        start = f"""%b = arith.constant {dense(bias)}
        %start = linalg.broadcast ins(%b : {tensor_type(bias.shape)})
            outs(%ye : {scores}) dimensions = [0]"""
    flipped = tensor_type((width, rows))
    return f"""
    func.func @main(%ids: {ids}) -> {scores} {{
      %c0 = arith.constant 0 : index
      %n = tensor.dim %ids, %c0 : {ids}
      %w = arith.constant {dense(table)}
      {found}
      %te = tensor.empty() : {flipped}
      %t = linalg.transpose ins(%w : {weight}) outs(%te : {flipped}) permutation = [1, 0]
      %ye = tensor.empty(%n) : {scores}
      {start}
      %y = linalg.matmul {{qopt.name = "head"}} ins(%h, %t : {states}, {flipped})
          outs(%start : {scores}) -> {scores}
      return %y : {scores}
    }}"""


def sizes(model):
    """The names of the layers, and the bytes of all constants."""
    result = report(model, "--qopt-analyze-size=weights=f32")
    return [layer["name"] for layer in result["layers"]], result["total"]["size"]["bytes"]


@pytest.mark.parametrize(
    ("lookup", "index", "bias"),
    [("extract", "i64", None), ("gather", "i32", np.arange(23, dtype=np.float32))],
)
def test_each_piece_takes_its_own_scheme(lookup, index, bias):
    whole = tied(TABLE, lookup, index, bias)
    split = opt(whole, SPLIT)
    names = [f"{layer}.{piece}" for layer in ("embed", "head") for piece in PIECES]
    assert sizes(split) == (names, sizes(whole)[1])

    words = "i8-symmetric-channel", "i4-affine-channel", "u3-affine-block8-f16"
    for piece, word in zip(PIECES, words, strict=True):
        split = opt(split, f"--qopt-quantize=weights={word} include=*.{piece}")
    pieces = zip(np.split(TABLE, [3, 10]), words, strict=True)
    rounded = np.concatenate([round_trip(rows, WORDS[word]) for rows, word in pieces])
    expected = rounded[IDS[:, 0]] @ rounded.T + (0 if bias is None else bias)
    (actual,) = run(split, IDS.astype(f"int{index[1:]}"))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["gpt2", "llama", "onnx_bert", "plain_torch_mlir"])
def test_exported_models_give_their_frameworks_result(name):
    whole = MODELS / f"{name}.mlirbc"
    split = opt(whole, SPLIT)
    (before, size), (after, new_size) = sizes(whole), sizes(split)
    assert new_size == size
    assert len(after) > len(before)
    assert list(dict.fromkeys(each.split(".rows")[0] for each in after)) == before
    (actual,) = run(split, *np.load(MODELS / f"{name}.inputs.npz").values())
    np.testing.assert_allclose(actual, np.load(MODELS / f"{name}.output.npy"), atol=1e-4)


def test_a_uniform_scheme_gives_the_same_model_either_way(tmp_path):
    np.save(tmp_path / "ids.npy", np.random.default_rng(1).integers(23, size=(200, 1)))
    flag = f"--qopt-quantize=weights=u3-affine-block8-f16 algorithm=gptq data={tmp_path}/ids.npy"
    whole, split = opt(tied(TABLE), flag), opt(tied(TABLE), SPLIT, flag)
    assert sizes(split)[1] == sizes(whole)[1]
    np.testing.assert_allclose(run(split, IDS)[0], run(whole, IDS)[0], atol=1e-5)


def test_a_plan_spends_its_bytes_on_the_common_tokens(tmp_path):
    rng, tokens = np.random.default_rng(2), 2048
    table = rng.normal(size=(tokens, 32)).astype(np.float32) / 4
    shares = 1 / np.arange(1, tokens + 1) ** 1.5
    model = tied(table, bias=np.log(shares).astype(np.float32))
    ids = rng.choice(tokens, (768, 1), p=shares / shares.sum())
    np.save(tmp_path / "ids.npy", ids[:512])
    ladder = ",".join(f"u{bits}-affine-channel-f16" for bits in (2, 3, 4, 6, 8))
    auto = (
        f"--qopt-auto=data={tmp_path}/ids.npy max-bytes=46200 candidates={ladder} "
        f"output={tmp_path}/plan.json"
    )

    def log_softmax(scores):
        return scores - np.logaddexp.reduce(scores.astype(np.float64), axis=-1, keepdims=True)

    def divergence(text):
        assert sizes(text)[1] <= 46200
        p = log_softmax(table[ids[512:, 0]] @ table.T + np.log(shares))
        return (np.exp(p) * (p - log_softmax(run(text, ids[512:])[0]))).sum(-1).mean()

    whole = tool("qopt-opt", auto, stdin=model)
    assert "run --qopt-split-tables before planning" in whole.stderr
    split = tool("qopt-opt", "--qopt-split-tables=at=64,512", auto, stdin=model)
    assert "split-tables" not in split.stderr
    assert divergence(split.stdout) < divergence(whole.stdout) / 4
    entries = json.loads((tmp_path / "plan.json").read_text())["layers"]
    bits = [int(entry["weights"][1]) for entry in entries]
    assert bits[:3] == bits[3:]
    assert bits[0] > bits[2]
    replay = f"--qopt-quantize=plan={tmp_path}/plan.json data={tmp_path}/ids.npy"
    assert opt(model, "--qopt-split-tables=at=64,512", replay) == split.stdout
    assert "run --qopt-split-tables first" in diagnostic("qopt-opt", replay, stdin=model)


@pytest.mark.parametrize("names", ["embed,head", "*d"])
def test_pieces_answer_to_the_name_of_the_whole(names):
    split = opt(tied(TABLE), SPLIT)
    assert "qopt.dequantize" in opt(split, "--qopt-quantize")
    assert "qopt.dequantize" not in opt(split, f"--qopt-quantize=exclude={names}")


@pytest.mark.parametrize(("lookup", "token"), [("extract", -1), ("gather", 23)])
def test_a_token_outside_the_table_is_still_refused(lookup, token, tmp_path):
    np.save(tmp_path / "ids.npy", np.array([[token]]))
    (tmp_path / "split.mlir").write_text(opt(tied(TABLE, lookup), SPLIT))
    message = diagnostic("qopt-run", tmp_path / "split.mlir", f"--input={tmp_path}/ids.npy")
    assert f"an index of 'tensor.{lookup}' is out of range" in message


def test_a_cut_needs_as_many_rows_after_it():
    names, _ = sizes(opt(tied(TABLE), "--qopt-split-tables=at=11,12"))
    assert names[:2] == ["embed.rows0-10", "embed.rows11-22"]


def test_include_chooses_the_tables():
    names, _ = sizes(opt(MODELS / "gpt2.mlirbc", "--qopt-split-tables=at=4 include=*.0.mlp.c_fc"))
    assert [name.split(".rows")[0] for name in names if ".rows" in name] == [
        "transformer.h.0.mlp.c_fc"
    ] * 2


def also_returning_the_table():
    scores, weight = tensor_type((None, 23)), tensor_type(TABLE.shape)
    text = tied(TABLE).replace(f"-> {scores} {{", f"-> ({scores}, {weight}) {{")
    return text.replace(f"return %y : {scores}", f"return %y, %w : {scores}, {weight}")


@pytest.mark.parametrize(
    ("make", "flag", "message"),
    [
        (also_returning_the_table, SPLIT, "is not split: 'func.return' also reads its weight"),
        (lambda: opt(tied(TABLE), "--qopt-quantize"), SPLIT, "it is already quantized"),
        (lambda: opt(tied(TABLE), SPLIT), SPLIT, "nothing to split"),
        (lambda: tied(TABLE), "--qopt-split-tables", "at least twice 1024 rows"),
    ],
)
def test_what_cannot_be_split_stays_with_a_warning(make, flag, message):
    model = make()
    done = tool("qopt-opt", flag, stdin=model)
    assert message in done.stderr
    assert done.stdout == opt(model)


@pytest.mark.parametrize("cuts", ["0", "-3", "5,5", "8,4"])
def test_cuts_must_ascend(cuts):
    message = diagnostic("qopt-opt", f"--qopt-split-tables=at={cuts}", stdin=tied(TABLE))
    assert "must be positive and ascending" in message
