"""A pass that runs the model shows progress on a terminal, and nowhere else."""

import itertools
import os
import pty
import re
import subprocess

import numpy as np

from support import BIN_DIR, tool

MODEL = """
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %zero = arith.constant dense<0.0> : tensor<1x2xf32>
  %y = linalg.matmul ins(%x, %w : tensor<1x2xf32>, tensor<2x2xf32>)
      outs(%zero : tensor<1x2xf32>) -> tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}
"""


def run_on_terminal(flag):
    """Returns the standard output, and what the terminal was sent."""
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stderr:
        done = subprocess.run(
            [BIN_DIR / "qopt-opt", flag],
            input=MODEL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env={**os.environ, "TERM": "xterm"},
            text=True,
            check=True,
        )
        os.write(terminal, b"end")
        text = b""
        while not text.endswith(b"end"):
            text += shown.read(4096)
    return done.stdout, text.removesuffix(b"end").decode()


def test_progress_shows_only_on_a_terminal(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((7, 2), np.float32))
    flag = f"--qopt-calibrate=data={tmp_path}/x.npy"
    piped = tool("qopt-opt", flag, stdin=MODEL)
    assert piped.stderr == ""

    stdout, shown = run_on_terminal(flag)
    assert "] 0/7" in shown
    assert shown.endswith("\r\x1b[K"), "the bar is erased"
    assert stdout == piped.stdout


def test_each_long_step_of_planning_shows(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(8, 2)).astype(np.float32))
    options = "max-bytes=100% candidates=i8-symmetric-tensor,i4-symmetric-tensor cache=none"
    _, shown = run_on_terminal(f"--qopt-plan=data={tmp_path}/x.npy {options}")
    titles = re.findall(r"\x1b\[K([\w ]+) \[", shown)
    assert [title for title, _ in itertools.groupby(titles)] == [
        *("compiling", "float model"),
        *("compiling", "measuring inputs", "trying candidates"),
        *("compiling", "probing layers"),
        *("quantizing weights", "compiling", "checking plan 1"),
    ]
