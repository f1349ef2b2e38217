"""Runs a model that was compiled for AArch64 under qemu-user."""

import io
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from qopt._tensors import DTYPES
from support import tool

NEON = "aarch64-linux-gnu:cortex-a72"
NEON_DOT = "aarch64-linux-gnu:neoverse-n1"
CLANG = shutil.which("clang-22") or "clang"
DRIVER = Path(__file__).parent / "Inputs" / "stream_driver.c"


def _encode(array):
    array = np.asarray(array)
    if array.dtype.kind == "V" or array.dtype.name.startswith("float8"):  # from ml_dtypes
        array = array.view(f"u{array.itemsize}")
    head = [DTYPES.index(array.dtype), array.ndim, *array.shape]
    return np.array(head, np.int64).tobytes() + array.tobytes()


def _decode(data):
    stream = io.BytesIO(data)
    while head := stream.read(16):
        code, rank = np.frombuffer(head, np.int64)
        shape = np.frombuffer(stream.read(8 * rank), np.int64)
        elements = stream.read(shape.prod() * DTYPES[code].itemsize)
        yield np.frombuffer(elements, DTYPES[code]).reshape(shape)


def run_aarch64(model, *inputs, target=NEON_DOT, flags=()):
    """Like `support.run`, but the inputs must have the types that the function takes.

    Raises RuntimeError if the call fails, and skips the test if there is no emulator.
    """
    if not shutil.which("qemu-aarch64"):
        pytest.skip("qemu-user is not installed")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, stdin = (model, None) if isinstance(model, Path) else ("-", model)
        options = [f"--target={target}", "--emit=object", "-o", folder / "model.o", *flags]
        tool("qopt-compile", source, *options, stdin=stdin)
        link = [CLANG, "--target=aarch64-linux-gnu", "-static", "-fuse-ld=lld", f"-I{folder}"]
        subprocess.run([*link, DRIVER, "model.o", "-lm", "-o", "model"], cwd=folder, check=True)
        done = subprocess.run(
            ["qemu-aarch64", "-cpu", "max", folder / "model"],
            input=b"".join(map(_encode, inputs)),
            capture_output=True,
            check=False,
        )
    if done.returncode != 0:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr.decode()}")
    return list(_decode(done.stdout))
