"""Plans for hardware that runs only some schemes."""

import json
import shutil

import numpy as np
import pytest

from analysis_support import MODELS, Network, report
from doc_pages import run_page
from support import ROOT, diagnostic, tool

RATES = json.loads((ROOT / "test/Analysis/Inputs/profile.json").read_text())
INT8, INT4 = "i8-symmetric-tensor:static", "i4-symmetric-block16"


@pytest.fixture
def command(tmp_path):
    net = Network((32, 48, 32, 5))
    (tmp_path / "net.mlir").write_text(net.ir())
    np.save(tmp_path / "x.npy", net.x)

    def make(allowed, options="", model=tmp_path / "net.mlir", data=tmp_path / "x.npy"):
        (tmp_path / "npu.json").write_text(json.dumps({**RATES, "allowed_schemes": allowed}))
        files = f"data={data} profile={tmp_path}/npu.json report={tmp_path}/report.json"
        return "qopt-opt", model, f"--qopt-auto={files} {options}", "-o", tmp_path / "out.mlir"

    return make


def schemes(model):
    """What the IR holds, whatever the plan says."""
    layers = report(model, "--qopt-analyze-size=weights=f32")["layers"]
    return [(layer["kind"], layer["weights"], layer["activations"]) for layer in layers]


def test_mixes_allowed_schemes_only(command, tmp_path):
    tool(*command({"matmul": [INT8, INT4]}, "max-bytes=3450 max-latency=1s"))
    assert set(schemes(tmp_path / "out.mlir")) == {
        ("matmul", "i8-symmetric-tensor", "u8-affine-tensor"),
        ("matmul", INT4, "none"),
    }
    plan = json.loads((tmp_path / "report.json").read_text())["plan"]
    assert [budget["basis"] for budget in plan["budgets"]] == ["exact", "estimated"]
    assert "predicted from its profile, not measured" in (tmp_path / "report.json").read_text()


def test_float_is_no_way_out(command):
    message = diagnostic(*command({"matmul": ["i2-symmetric-tensor"]}, "max-drop=0.01pt"))
    assert "max-drop=0.01pt cannot be met" in message


def test_methods_algorithms_and_exclusions_are_free(command, tmp_path):
    options = f"max-bytes=100% exclude=fc0 pin=fc1={INT4}-mse:rtn candidates={INT8}"
    tool(*command({"matmul": [INT8, INT4]}, options))
    assert [weights for _, weights, _ in schemes(tmp_path / "out.mlir")] == [
        "f32",
        f"{INT4}-mse",
        "i8-symmetric-tensor",
    ]


def test_lookups_have_their_own_list(command, tmp_path):
    allowed = {"matmul": ["i8-symmetric-channel:dynamic"], "embedding": ["f16"]}
    inputs = np.load(MODELS / "distilbert.inputs.npz")
    np.savez(tmp_path / "ids.npz", **{k: np.concatenate([v, v]) for k, v in inputs.items()})
    tool(
        *command(
            allowed,
            "max-bytes=100% algorithm=rtn",
            MODELS / "distilbert.mlirbc",
            tmp_path / "ids.npz",
        )
    )
    assert set(schemes(tmp_path / "out.mlir")) == {
        ("matmul", "i8-symmetric-channel", "i8-symmetric-row"),
        ("embedding", "f16", "none"),
    }


@pytest.mark.parametrize(
    ("allowed", "options", "message"),
    [
        ({"matmul": [INT8]}, "pin=fc1=i8-symmetric-tensor", "'fc1' cannot take its pin"),
        ({"matmul": [INT8]}, "candidates=f16", "allows the candidate f16 for no kind of layer"),
        ({"conv": [INT8]}, "", "does not allow f32 for matmul; it allows nothing; use exclude="),
        ({}, "", "profile 'toy' allows no scheme"),
        ({"matmull": []}, "", "unknown key 'matmull'; did you mean 'matmul'?"),
        ({"matmul": INT8}, "", "'matmul' must be a list of strings"),
        ({"matmul": ["i9-symmetric-tensor"]}, "", "profile 'toy' allows for matmul: in 'i9"),
        ({"embedding": [INT8]}, "", "a lookup has no activations"),
    ],
)
def test_refusals(command, tmp_path, allowed, options, message):
    assert message in diagnostic(*command(allowed, options))
    assert not (tmp_path / "out.mlir").exists()


def test_saved_profiles_keep_the_lists(command, tmp_path):
    command({"matmul": [INT8]})
    flag = f"--qopt-analyze-speed=shapes=1x32 profile={tmp_path}/npu.json"
    tool("qopt-opt", tmp_path / "net.mlir", f"{flag} save-profile={tmp_path}/saved.json")
    saved = json.loads((tmp_path / "saved.json").read_text())
    assert saved["allowed_schemes"] == {"matmul": [INT8], "conv": [], "embedding": []}


def test_page(tmp_path):
    shutil.copy(ROOT / "python/examples/fashion_mnist/model.mlirbc", tmp_path)
    np.save(tmp_path / "calib.npy", np.random.default_rng(0).random((64, 1, 28, 28), np.float32))
    run_page("accelerators.md", tmp_path)
    activations = "i8-affine-tensor"
    assert set(schemes(tmp_path / "npu.mlirbc")) == {
        ("conv", "i8-symmetric-channel", activations),
        ("matmul", "i8-symmetric-channel", activations),
        ("matmul", "i4-symmetric-channel", activations),
    }
