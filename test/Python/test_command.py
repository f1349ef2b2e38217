"""The `qopt` command."""

import json
import shlex

import numpy as np
import pytest

import qopt
from analysis_support import DIGITS, MODELS, WORDS, Network, relative_error, report
from package_support import FEW, python

NET = Network()
INT4 = "i4-affine-channel"


@pytest.fixture
def command(tmp_path):
    """Runs the command in a folder that has float.mlir and x.npy."""
    NET.save(tmp_path)
    return lambda line, status=0: python(
        "-m", "qopt", *shlex.split(line), cwd=tmp_path, status=status
    )


def contents(folder):
    files = (path for path in folder.rglob("*") if "cache" not in path.relative_to(folder).parts)
    return {path: path.is_file() and path.read_bytes() for path in files}


def test_a_budget_is_kept(command, tmp_path):
    few = ",".join(FEW)
    done = command(f"quantize float.mlir --data x.npy --max-bytes 25% --candidates {few} -o 'a b/'")
    out = tmp_path / "a b"
    assert done.stderr == ""
    assert {path.name for path in out.iterdir()} == {"model.mlirbc", "plan.json", "report.html"}
    size = report(out / "model.mlirbc", "--qopt-analyze-size")["total"]["size"]["bytes"]
    assert size <= sum(x.nbytes for x in NET.weights + NET.biases) / 4
    command("quantize float.mlir --data x.npy --plan 'a b/plan.json' -o again")
    assert (tmp_path / "again/model.mlirbc").read_bytes() == (out / "model.mlirbc").read_bytes()


def test_a_chosen_scheme_runs_and_deploys(command, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/plan.json").write_text("theirs")
    done = command(f"quantize float.mlir --weights {INT4} --exclude '*1' --library -o out")
    assert done.stderr.splitlines() == [
        "qopt: remark: layer 'fc1' is left in float: it is excluded",
        "qopt: warning: 'out/plan.json' is not of this run",
    ]
    command("run out -i x.npy -o y")
    (deployed,) = qopt.CompiledModel(tmp_path / "out/libmodel.so")(NET.x)
    for y in np.load(tmp_path / "y"), deployed:
        assert relative_error(NET([0], WORDS[INT4]), y) < 1e-6
    assert (tmp_path / "out/plan.json").read_text() == "theirs"


def test_nothing_quantized_is_not_reported_as_smaller(command):
    done = command("quantize float.mlir --exclude '*' -o out")
    assert "no weight was quantized" in done.stderr
    assert "1.00x smaller" in done.stdout


def test_analyze_and_compare(command, tmp_path):
    agreement = np.mean(NET([0, 1], WORDS[INT4]).argmax(1) == NET().argmax(1))
    done = command(f"analyze float.mlir --data x.npy --weights {INT4} -o r.json -o r.txt")
    assert done.stdout.strip() == (tmp_path / "r.txt").read_text().strip()
    score = json.loads((tmp_path / "r.json").read_text())["total"]["sensitivity"]["score"]
    assert score == pytest.approx(1 - agreement, rel=DIGITS)
    command(f"compare float.mlir --data x.npy --schemes {INT4},f16 --iterations 2 -o c.json")
    schemes = json.loads((tmp_path / "c.json").read_text())["schemes"]
    assert schemes[0]["accuracy"]["after"] == pytest.approx(agreement)


def test_analyze_calibrates_for_a_plan(command, tmp_path):
    static = qopt.PlannedLayer("fc0", INT4, "static", "i8-affine-tensor")
    qopt.Plan((static, qopt.PlannedLayer("fc1", "f32"))).save(tmp_path / "plan.json")
    command("analyze float.mlir --data x.npy --plan plan.json -o r.json")
    total = json.loads((tmp_path / "r.json").read_text())["total"]["sensitivity"]
    expected = relative_error(NET(), NET([0], WORDS[INT4], WORDS["i8-affine-tensor"]))
    assert total["output_error"] == pytest.approx(expected, rel=DIGITS)


@pytest.mark.parametrize(
    "line", ["analyze float.mlir --activations static", "compare float.mlir --schemes f16"]
)
def test_labels_may_lie_among_unnamed_inputs(command, tmp_path, line):
    labels = np.where(np.arange(301) < 200, NET().argmax(1), NET().argmin(1))
    np.savez(tmp_path / "both.npz", y=labels, x=NET.x)
    assert "66.4" in command(f"{line} --data both.npz --labels y").stdout


def test_missing_folders_are_made_and_a_reference_is_asked_for(command):
    command("quantize float.mlir -o a/b/c")
    assert "as --reference FILE" in command("analyze a/b/c --data x.npy", 1).stderr


def test_run_writes_all_results_to_an_archive(command, tmp_path):
    (tmp_path / "two.mlir").write_text("""
        !t = tensor<?x37xf32>
        func.func @main(%x: !t) -> (!t, !t) {
          %y = arith.negf %x : !t
          return %y, %x : !t, !t
        }""")
    command("run two.mlir -i x.npy -o y.npz")
    np.testing.assert_array_equal(list(np.load(tmp_path / "y.npz").values()), [-NET.x, NET.x])


def test_run_matches_arrays_by_name(command, tmp_path):
    arrays = np.load(MODELS / "distilbert.inputs.npz")
    np.savez(tmp_path / "in.npz", **{name: arrays[name] for name in reversed(arrays.files)})
    command(f"run '{MODELS}/distilbert.mlirbc' --input in.npz --output y.npy")
    expected = np.load(MODELS / "distilbert.output.npy")
    assert relative_error(expected, np.load(tmp_path / "y.npy")) < 1e-4


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("quantize absent.onnx -o new", 1, "'absent.onnx': no such file"),
        ("quantize x.npy -o new", 1, "it is a NumPy file"),
        ("quantize float.mlir --data x.npy --max-bytes 9 -o old", 1, "nearest budget"),
        ("quantize float.mlir --data 'no\nsuch\x1b.npy' -o new", 1, r"no such\x1b.npy"),
        ("quantize float.mlir --max-bytes 25% -o new", 1, "--max-bytes needs samples"),
        ("quantize float.mlir --max-drop 1% --weights f16 -o new", 1, "either --max-drop or"),
        ("quantize old -o old", 1, "would replace the model"),
        ("quantize float.mlir --weights i9 -o absent/new", 1, "invalid 'weights'"),
        ("quantize float.mlir --mask m -o new", 1, "--mask needs samples"),
        ("analyze float.mlir --labels x.npy", 1, "--labels needs samples"),
        ("run float.mlir -i x.npy -o y.npz -o z.npy", 1, "must be the only --output"),
        ("quantize float.mlir -o x.npy", 1, "x.npy': not a directory"),
        ("quantize float.mlir --shape x=1x37 -o new", 1, "--shape is for an ONNX model"),
        ("quantize float.mlir", 2, "required: -o"),
        ("analyze float.mlir -o r.json -o r.pdf", 1, "but got 'r.pdf'"),
        ("compare float.mlir --data x.npy --schemes i9 -o c.csv", 1, "invalid 'schemes'"),
        ("run float.mlir -i float.mlir -o y.npy", 1, "not a NumPy file"),
        ("run float.mlir -o y.npy", 1, "expected 1 input file(s)"),
        ("run float.mlir -i x.npy -o y.npy -o z.npy", 1, "expected 1 --output"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(command, tmp_path, line, status, message):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/model.mlirbc").write_text("theirs")
    before = contents(tmp_path)
    done = command(line, status)
    (only,) = done.stderr.splitlines()
    assert only.startswith("qopt: error: ")
    assert message in only
    assert (done.stdout, contents(tmp_path)) == ("", before)


def test_a_syntax_error_gives_its_place(tmp_path):
    (tmp_path / "bad.mlir").write_text("\n  ?")
    done = python("-m", "qopt", "analyze", str(tmp_path / "bad.mlir"), status=1)
    assert "bad.mlir:2:3: " in done.stderr
