"""Progress bars, and real signals to Python and to the command while they work."""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios

import pytest

from package_support import ENVIRONMENT, write_slow_job
from support import TIMEOUT

SESSION = """
import sys, threading, numpy as np, qopt
model = qopt.load("slow.mlir")
before = model.to_bytes()
model.save("saved.mlirbc")
try:
    model.calibrate("many.npy", save="table.json")
except KeyboardInterrupt:
    # The job would take hours, so this shows that it was cancelled and not only left.
    for thread in threading.enumerate():
        if thread.name == "qopt":
            thread.join()
    assert model.to_bytes() == before
    print(model.calibrate(np.ones((1, 2))).quantize().compile()([[1.0, 1.0]])[0][0, 0])
"""
BAR = re.compile(rb"\| [1-9]\d*/\d+ ")


def stop_at_progress(folder, args, number, *, terminal=True):
    """Signals Python once a bar has advanced. Returns its status and both of its outputs."""
    write_slow_job(folder)
    (folder / "tmp").mkdir()
    screen, theirs = pty.openpty() if terminal else os.pipe()
    if terminal:
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    variables = {"TERM": "xterm", "TMPDIR": str(folder / "tmp")}
    with subprocess.Popen(
        [sys.executable, *args],
        cwd=folder,
        env={**os.environ, **ENVIRONMENT, **variables},
        stdout=subprocess.PIPE,
        stderr=theirs,
        # A shell starts background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as child:
        os.close(theirs)
        shown = b""
        try:
            while not BAR.search(shown):
                assert select.select([screen], [], [], TIMEOUT)[0], shown
                more = os.read(screen, 4096)
                assert more, shown
                shown += more
            child.send_signal(number)
            stdout = child.communicate(timeout=TIMEOUT)[0]
            with contextlib.suppress(OSError):
                shown += os.read(screen, 1 << 16)
        finally:
            child.kill()
            os.close(screen)
    assert list((folder / "tmp").iterdir()) == []
    return child.returncode, stdout, shown


def files(folder):
    return {path.name for path in folder.iterdir()} - {"slow.mlir", "many.npy", "tmp", "cache"}


@pytest.mark.parametrize("terminal", [True, False], ids=["terminal", "notebook"])
def test_ctrl_c_leaves_the_model_usable(terminal, tmp_path):
    # A notebook's kernel has no terminal.
    kernel = "" if terminal else "import sys; sys.modules['ipykernel'] = None"
    args = ["-c", kernel + SESSION]
    status, stdout, shown = stop_at_progress(tmp_path, args, signal.SIGINT, terminal=terminal)
    assert status == 0, shown
    assert b"calibrating" in shown
    # Twice the fixed point of the cosine.
    assert float(stdout) == pytest.approx(2 * 0.739085, rel=1e-2)
    assert files(tmp_path) == {"saved.mlirbc"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_command_writes_nothing(number, tmp_path):
    flags = "slow.mlir --data many.npy --activations static -o out"
    status, _, shown = stop_at_progress(
        tmp_path, ["-m", "qopt", "quantize", *flags.split()], number
    )
    assert status == -number
    assert b"qopt: error: interrupted" in shown
    assert b"Traceback" not in shown
    assert files(tmp_path) == set()
