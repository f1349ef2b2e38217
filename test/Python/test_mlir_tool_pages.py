"""The manual on using qopt from stock mlir-opt and from a lit suite."""

from doc_pages import run_page
from support import BIN_DIR


def test_plugin(tmp_path):
    [printed] = run_page("integration.md#the-plugin", tmp_path, env={"QOPT": BIN_DIR.parent})
    # The samples span [-1, 4], so the scale is 5 / 255 and zero is code 51.
    assert "dense<0.0196078438>" in printed
    assert "dense<51>" in printed


def test_regression_tests(tmp_path):
    passed, failed = run_page("integration.md#in-your-lit-suite", tmp_path)
    assert "Passed: 1" in passed
    assert "Failed: 1" in failed
