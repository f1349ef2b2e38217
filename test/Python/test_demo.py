"""Runs the demo, and checks what it prints and the models that it leaves."""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, run

DEMO = ROOT / "python" / "examples" / "fashion_mnist" / "demo.py"
DATASET = Path("/usr/share/datasets/fashion-mnist")


def run_demo(*args):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    return subprocess.run(
        [sys.executable, DEMO, *args], env=environment, capture_output=True, text=True
    )


def row(output, title):
    """Returns the float and planned figures of a line of the summary."""
    summary = output.partition("Measured, on one thread")[2]
    figures = re.search(rf"^{title} +([\d,.]+)%? +([\d,.]+)", summary, re.MULTILINE).groups()
    return [pytest.approx(float(figure.replace(",", ""))) for figure in figures]


def read_test_set(name, offset):
    data = gzip.decompress((DATASET / f"t10k-{name}-ubyte.gz").read_bytes())
    return np.frombuffer(data, np.uint8, offset=offset)


def test_the_plan_keeps_the_accuracy_within_its_budget(tmp_path):
    folder = tmp_path / "a folder"
    done = run_demo("--keep", folder)
    assert done.returncode == 0, done.stderr
    assert "\nThe plan is within budget" in done.stdout
    plan = json.loads((folder / "report.json").read_text())["plan"]
    assert [layer["name"] for layer in plan["layers"]] == ["conv1", "conv2", "fc1", "fc2"]
    assert len({layer["weights"] for layer in plan["layers"]}) > 1
    for layer in plan["layers"]:
        assert layer["reason"] in done.stdout
        assert layer["weights"] in (folder / "plan.json").read_text()
    assert "The plan is within budget" in (folder / "report.html").read_text()

    images = read_test_set("images-idx3", 16).reshape(-1, 1, 28, 28) / np.float32(255)
    labels = read_test_set("labels-idx1", 8)
    before, after, simulated = (
        run(folder / f"{version}.mlirbc", images, flags=flags)[0].argmax(1)
        for version, flags in [("float", []), ("planned", []), ("planned", ["--simulate"])]
    )
    right_before, right_after = np.sum(before == labels), np.sum(after == labels)
    assert len(labels) == 10_000
    assert right_before >= 8800
    assert abs(right_after - right_before) <= 50
    assert np.sum(after != simulated) <= 10
    assert row(done.stdout, "Accuracy") == [right_before / 100, right_after / 100]

    weights, biases = 16 * 9 + 32 * 16 * 9 + 80 * 1568 + 10 * 80, 16 + 32 + 80 + 10
    float_bytes, planned_bytes = 4 * (weights + biases), plan["chosen"]["bytes"]
    assert row(done.stdout, "Bytes") == [float_bytes, planned_bytes]
    assert planned_bytes <= 0.14 * float_bytes
    # The file holds those bytes, and the ops and annotations.
    assert 0 < (folder / "planned.mlirbc").stat().st_size - planned_bytes < 20_000


def test_missing_data_set_is_named(tmp_path):
    done = run_demo("--dataset", tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(r"error: .*t10k-images-idx3-ubyte\.gz'\n", done.stderr)
