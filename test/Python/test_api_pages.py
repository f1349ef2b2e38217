"""The manual's pages on Python, the command and the C API, and reports in a notebook."""

import os
import shlex
import shutil
import sys

import numpy as np
import onnx
import pytest
from playwright.sync_api import sync_playwright

import qopt
from analysis_support import WORDS, Network, relative_error
from doc_pages import run_page, tool_environment
from package_support import to_onnx
from report_support import HOSTILE_NAMES, named_network
from support import BIN_DIR, ROOT, SANITIZED

NET = Network()


@pytest.fixture
def folder(tmp_path):
    qopt.load(NET.ir().encode()).save(tmp_path / "model.mlirbc")
    np.save(tmp_path / "labels.npy", NET().argmax(1))
    return tmp_path


def install_command(folder, model):
    """Returns variables under which `qopt` is the checkout's, and reads `model` for model.onnx."""
    np.savez(folder / "calib.npz", x=NET.x)
    np.save(folder / "x.npy", NET.x)
    script = (
        f'#!/bin/bash\nexec {shlex.quote(sys.executable)} -m qopt "${{@/model.onnx/{model}}}"\n'
    )
    (folder / "bin").mkdir()
    (folder / "bin/qopt").write_text(script)
    (folder / "bin/qopt").chmod(0o755)
    return {"PATH": f"{folder}/bin{os.pathsep}{tool_environment()['PATH']}"}


def check_commands(folder):
    assert 0 < relative_error(NET(), np.load(folder / "y.npy")) < 0.1
    (y,) = qopt.CompiledModel(folder / "int8/libmodel.so")(NET.x)
    assert 0 < relative_error(NET(), y) < 0.05


def test_python_page(folder):
    """Without the importer, the commands run on the same model in MLIR."""
    np.save(folder / "samples.npy", NET.x)
    run_page("python.md", folder, install_command(folder, "model.mlirbc"))
    (y,) = qopt.load(folder / "small.mlirbc").compile()(NET.x)
    assert 0 < relative_error(NET(), y) < 0.1
    check_commands(folder)


@pytest.mark.slow
def test_commands_on_onnx(folder):
    pytest.importorskip("torch_mlir")
    onnx.save(to_onnx(NET), folder / "model.onnx")
    run_page("python.md#the-qopt-command", folder, install_command(folder, "model.onnx"))
    check_commands(folder)


@pytest.mark.skipif(SANITIZED, reason="the page links its client without ASan")
def test_c_page(folder):
    (folder / "include").symlink_to(ROOT / "include")
    (folder / "lib").symlink_to(BIN_DIR.parent / "lib")
    (printed,) = run_page("integration.md#the-c-api", folder, {"PREFIX": folder})
    net = Network()
    net.x = np.eye(1, 37, dtype=np.float32)
    assert float(printed) == pytest.approx(net([0, 1], WORDS["i4-affine-channel"])[0, 0], abs=1e-4)


@pytest.mark.filterwarnings("ignore::qopt.QOptWarning")
def test_a_report_in_a_notebook_is_isolated():
    names = [*HOSTILE_NAMES[:4], '"></iframe><img src=x>']
    net, text = named_network(names)
    report = qopt.load(text.encode()).analyze(net.x)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        tab = browser.new_page(offline=True)
        tab.set_content(f"<title>notebook</title><body>{report._repr_html_()}")
        (frame,) = tab.main_frame.child_frames
        assert all(name in frame.inner_text("main") for name in names)
        assert frame.evaluate("() => { try { parent.document } catch { return true } }")
        assert (tab.title(), tab.locator("body > *").count()) == ("notebook", 1)
        browser.close()
