"""The Python package as pip installs it."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile

import numpy as np
import onnx
import pytest

from doc_pages import read_blocks, run_page
from support import BIN_DIR, ROOT, TIMEOUT, tool

# What would let the package find the checkout or its build tree.
HIDDEN = {"PYTHONPATH": None, "QOPT_BIN_DIR": None, "QOPT_LIBRARY": None, "PATH": os.defpath}


def call(*command, cwd, status=0):
    env = {"PATH": os.defpath, "HOME": str(cwd)}
    done = subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, check=False, timeout=TIMEOUT
    )
    assert done.returncode == status, done.stderr[-4000:]
    return done


def test_the_package_has_the_version_of_the_tools():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"qopt {version}\n" in tool("qopt-opt", "--version").stdout


def test_the_manual_lists_the_packages_that_the_build_needs():
    listed = set(read_blocks("installing.md")[0].text.split())
    needed = re.search(r"build_packages=\((.*?)\)", (ROOT / "tools/dev").read_text(), re.S)[1]
    # The first two serve only the tests, and listed packages depend on the others.
    unlisted = set(needed.split()) - listed
    assert unlisted == {
        "libgtest-dev",
        "llvm-22-tools",
        "pkg-config",
        "python3",
    }


@pytest.mark.xdist_group("install")
@pytest.mark.parametrize(
    ("present", "absent", "package"),
    [
        (b"libMLIR.so.22", b"libMLIR.no.22", "libmlir-22"),
        (b"libLLVM.so.22", b"libLLVM.no.22", "libllvm22"),
        (b"libzip.so.", b"libzip.no.", "libzip4"),
    ],
)
def test_a_missing_library_names_its_package(tmp_path, present, absent, package):
    shutil.copytree(ROOT / "python/qopt", tmp_path / "qopt")
    install = ["cmake", "--install", BIN_DIR.parent, "--component", "Python", "--prefix", tmp_path]
    subprocess.run(install, check=True, capture_output=True)
    model = ROOT / "test/Analysis/Inputs/linear.mlir"
    command = [sys.executable, "-m", "qopt", "analyze", model]
    load = [sys.executable, "-c", "import qopt, sys; print(*qopt.load(sys.argv[1]).layers)", model]
    assert call(*load, cwd=tmp_path).stdout == "fc\n"

    library = tmp_path / "qopt/lib/libQOptC.so"
    library.write_bytes(library.read_bytes().replace(present, absent))
    message = call(*command, cwd=tmp_path, status=1).stderr
    assert package in message
    assert "Traceback" not in message


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder that docs/installing.md has run in, on the last commit, which is then deleted."""
    folder = tmp_path_factory.mktemp("pip")
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "qopt"], check=True)
    run_page("installing.md#with-pip", folder, env=HIDDEN, timeout=24 * TIMEOUT)
    shutil.rmtree(folder / "qopt")
    return folder


@pytest.mark.slow
@pytest.mark.xdist_group("pip")
def test_the_wheel_holds_only_the_package(installed):
    [wheel] = installed.glob("dist/*")
    assert re.fullmatch(r"qopt-[\d.]+-py3-none-linux_\w+\.whl", wheel.name)
    names = {name for name in zipfile.ZipFile(wheel).namelist() if not name.endswith("/")}
    git = ["git", "-C", ROOT / "python", "ls-tree", "-r", "--name-only", "HEAD", "qopt"]
    sources = subprocess.check_output(git, text=True).split()
    package = {name for name in names if "dist-info/" not in name}
    assert package == {"qopt/lib/libQOptC.so", *sources}


@pytest.mark.slow
@pytest.mark.xdist_group("pip")
@pytest.mark.parametrize("environment", ["env", "other-env"], ids=["git", "wheel"])
def test_the_main_job(installed, environment, tmp_path):
    rng = np.random.default_rng(0)
    w1, w2, x = (np.float32(rng.normal(size=s)) for s in [(128, 128), (128, 16), (256, 128)])
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        main (float[N, 128] x) => (float[N, 16] y) {
          a = MatMul(x, w1)  b = Relu(a)  y = MatMul(b, w2)
        }""")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, [w1, w2], ["w1", "w2"]))
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "calib.npz", x=x)
    np.save(tmp_path / "x.npy", x)

    programs = installed / environment / "bin"
    job = "quantize model.onnx --data calib.npz --max-bytes 30% -o out/"
    call(programs / "qopt", *job.split(), cwd=tmp_path)
    call(programs / "qopt", "run", "out/", "--input", "x.npy", "--output", "y.npy", cwd=tmp_path)
    exact = np.maximum(x @ w1, 0) @ w2
    assert 0 < np.linalg.norm(np.load(tmp_path / "y.npy") - exact) < 0.03 * np.linalg.norm(exact)
    assert (tmp_path / "out/model.mlirbc").stat().st_size < 0.35 * (w1.nbytes + w2.nbytes)

    code = "import qopt; qopt.load('out/model.mlirbc'); print(open('/proc/self/maps').read())"
    maps = call(programs / "python", "-c", code, cwd=tmp_path).stdout
    assert re.search(rf"{re.escape(str(installed / environment))}/.*/libQOptC\.so", maps)
    assert f" {ROOT}/" not in maps


@pytest.mark.slow
def test_an_editable_install_compiles_nothing(tmp_path):
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "-e", ROOT]
    env = {name: value for name, value in os.environ.items() if name not in HIDDEN}
    subprocess.run(install, env={**env, "CMAKE_EXECUTABLE": "/bin/false"}, check=True)
    assert not list(tmp_path.rglob("libQOptC.so"))
    code = "import importlib.util; print(importlib.util.find_spec('qopt').origin)"
    assert call(python, "-c", code, cwd=tmp_path).stdout == f"{ROOT}/python/qopt/__init__.py\n"
