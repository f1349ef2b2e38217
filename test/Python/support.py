"""Runs qopt's tools on IR text and NumPy arrays."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BIN_DIR = Path(os.environ.get("QOPT_BIN_DIR", ROOT / "build" / "bin")).resolve()
os.environ["QOPT_BIN_DIR"] = str(BIN_DIR)
# ASan reserves terabytes of addresses and keeps freed memory, which defeats limits on either.
_CACHE = BIN_DIR.parent / "CMakeCache.txt"
SANITIZED = _CACHE.is_file() and "QOPT_SANITIZE:BOOL=ON" in _CACHE.read_text()
# Seconds after which a process has hung. Far more than any test needs.
TIMEOUT = 300


def tool(name, *args, stdin=None, status=0):
    """Runs one of our tools, checks its exit status and returns the completed process."""
    command = [str(BIN_DIR / name), *map(str, args)]
    done = subprocess.run(
        command, input=stdin or "", capture_output=True, text=True, check=False, timeout=TIMEOUT
    )
    assert done.returncode == status, (
        f"{shlex.join(command)}\nexited with {done.returncode}, not {status}:\n"
        f"{done.stderr[:4000]}{done.stdout[:1000]}"
    )
    return done


def diagnostic(name, *args, stdin=None):
    """Runs a tool that must refuse its input with exit status 1, and returns its stderr."""
    return tool(name, *args, stdin=stdin, status=1).stderr


def opt(model, *flags):
    """Returns what qopt-opt prints for a model, given as IR text or as a Path."""
    if isinstance(model, Path):
        return tool("qopt-opt", model, *flags).stdout
    return tool("qopt-opt", *flags, stdin=model).stdout


def run(model, *inputs, results=1, target="host", flags=()):
    """Calls a model (IR text or a Path) through qopt-run and returns the list of its results."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not isinstance(model, Path):
            (folder / "model.mlir").write_text(model)
            model = folder / "model.mlir"
        args = [model, f"--target={target}", *flags]
        for index, array in enumerate(inputs):
            np.save(folder / f"in{index}.npy", array)
            args.append(f"--input={folder}/in{index}.npy")
        outputs = [folder / f"out{index}.npy" for index in range(results)]
        tool("qopt-run", *args, *(f"--output={path}" for path in outputs))
        return [np.load(path) for path in outputs]


def tensor_type(shape, element="f32"):
    """Spells a tensor type; an extent of None is dynamic."""
    return f"tensor<{''.join(f'{n}x' if n is not None else '?x' for n in shape)}{element}>"


def dense(array, element="f32"):
    """Spells an array as a typed attribute with exactly its bits, for `arith.constant`."""
    array = np.asarray(array)
    if array.size == 0:
        body = ""
    elif element == "i1":
        body = str(array.astype(bool).tolist()).lower()
    else:
        body = f'"0x{array.tobytes().hex().upper()}"'
    return f"dense<{body}> : {tensor_type(array.shape, element)}"
