"""The parts of the Python package that need none of its extras."""

import subprocess
import sys

import pytest

import qopt
from qopt._model import read_generic
from support import ROOT, opt

EMPTY_FUNCTION = b"""
"func.func"() <{function_type = () -> (), sym_name = "main"}> ({ "func.return"() : () -> () })
  : () -> ()
"""


def model_of(text):
    return read_generic(lambda stream: stream.write(text))


@pytest.mark.parametrize(("name", "start"), [("-a b.mlir", b"module"), ("a.mlirbc", b"ML\xefR")])
def test_suffix_chooses_the_form(name, start, tmp_path):
    model_of(EMPTY_FUNCTION).save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert start in (tmp_path / name).read_bytes()[:64]
    assert "func.func @main()" in opt(tmp_path / name)


def test_an_op_of_a_newer_mlir_is_named():
    with pytest.raises(qopt.ModelImportError, match=r"MLIR 22 cannot.*arith\.from_the_future"):
        model_of(b'"arith.from_the_future"() : () -> ()')


@pytest.mark.parametrize("extra", ["torch", "onnx"])
def test_missing_extra_is_named(extra):
    code = f"import sys; sys.modules['{extra}'] = None; import qopt; qopt.from_{extra}(None)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "python", capture_output=True, text=True
    )
    assert f"install qopt with its '{extra}' extra" in done.stderr
