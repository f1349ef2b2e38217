"""An installed and moved copy of qopt, a project that is built on it, and the .deb."""

import json
import os
import re
import subprocess

import numpy as np
import pytest

from doc_pages import run_page, tool_environment
from support import BIN_DIR, ROOT, SANITIZED, TIMEOUT

pytestmark = [
    pytest.mark.xdist_group("install"),
    pytest.mark.skipif(SANITIZED, reason="a build with sanitizers is not for installing"),
]

TOOLS = ["qopt-compile", "qopt-lsp-server", "qopt-opt", "qopt-run"]
LINEAR = ROOT / "test/Analysis/Inputs/linear.mlir"
CLANG = ["-DCMAKE_C_COMPILER=clang-22", "-DCMAKE_CXX_COMPILER=clang++-22"]


def call(*command, cwd=None, status=0):
    """Runs a command that cannot find the build tree, and returns all that it prints."""
    path = tool_environment()["PATH"].split(os.pathsep)
    env = {
        "PATH": os.pathsep.join(folder for folder in path if folder != str(BIN_DIR)),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", ""),
    }
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        timeout=TIMEOUT,
    )
    assert done.returncode == status, done.stdout[-4000:]
    return done.stdout


def list_files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """The folder in which the manual has installed qopt and built the example."""
    folder = tmp_path_factory.mktemp("install")
    (folder / "build").symlink_to(BIN_DIR.parent)
    run_page("installing.md#with-cmake", folder)
    run_page("installing.md#a-debian-package", folder)
    run_page("cpp.md", folder, env={"XDG_CACHE_HOME": folder / "cache"})
    (folder / "build").unlink()
    [deb] = folder.glob("qopt_*.deb")
    call("dpkg-deb", "--raw-extract", deb, folder / "deb")
    return folder


@pytest.fixture(params=["qopt", "deb/usr"])
def prefix(work, request):
    return work / request.param


def test_nothing_refers_to_where_it_came_from(work, prefix):
    binaries = [*prefix.glob("bin/*"), *prefix.glob("lib/*.so")]
    texts = [re.findall(r"\[(.*)\]", call("readelf", "--dynamic", file)) for file in binaries]
    texts += [re.split(r'[\s;"]', file.read_text()) for file in prefix.glob("lib/cmake/qopt/*")]
    for words in texts:
        paths = [path for word in words for path in word.split(":")]
        assert not [path for path in paths if path.startswith((f"{ROOT}/", str(work)))]
    assert sorted(tool.name for tool in prefix.glob("bin/*")) == TOOLS


def test_the_tools_work(prefix, tmp_path):
    x = np.arange(128, dtype=np.float32).reshape(2, 64)
    np.save(tmp_path / "x.npy", x)
    pipeline = "--pass-pipeline=builtin.module(qopt-quantize{activations=static data=x.npy})"
    plugin = f"--load-dialect-plugin={prefix}/lib/QOptPlugin.so"
    quantized = call(prefix / "bin/qopt-opt", LINEAR, pipeline, cwd=tmp_path)
    assert "qopt.quantize" in quantized
    assert call("mlir-opt", plugin, LINEAR, pipeline, cwd=tmp_path) == quantized

    (tmp_path / "int8.mlir").write_text(quantized)
    call(prefix / "bin/qopt-run", "int8.mlir", "--input=x.npy", "--output=y.npy", cwd=tmp_path)
    expected = np.repeat(0.5 * x.sum(axis=1, keepdims=True) + 0.25, 1000, axis=1)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, rtol=0.01)
    call(prefix / "bin/qopt-compile", "int8.mlir", "-o", "libnet.so", cwd=tmp_path)
    assert " T net_" in call("nm", "--dynamic", tmp_path / "libnet.so")


def test_every_header_has_what_it_includes(work):
    include = work / "qopt/include"
    installed = list_files(include)
    assert {f for f in list_files(ROOT / "include") if f.name != "CMakeLists.txt"} < installed
    for file in installed:
        for name in re.findall(r'^#?include "(.*)"', (include / file).read_text(), re.MULTILINE):
            assert name.startswith(("mlir/", "llvm/")) or (include / name).is_file(), file


def test_core_has_no_code_generator_jit_or_gpu(work):
    link = call("ninja", "-C", work / "acme/build", "-t", "commands", "-s", "acme-opt")
    archives = set(re.findall(r"\S+/libQOpt\w+\.a", link))
    assert {"libQOptPlanner.a", "libQOptConversion.a"} <= set(map(os.path.basename, archives))

    def symbols(kind, files):
        return set(call("nm", kind, "--demangle", "--format=just-symbols", *files).splitlines())

    # These are the needs of every object, and not only of those that the example uses.
    needed = symbols("--undefined-only", archives) - symbols("--defined-only", archives)
    assert not [name for name in needed if "qopt::" in name]
    backend = re.compile(r"llvm::orc::|TargetMachine|mlir::(gpu|spirv|NVVM|ROCDL|LLVM)::")
    assert not list(filter(backend.search, needed))
    assert any(map(backend.search, symbols("-u", [work / "qopt/lib/libQOptExecution.a"])))


def acme_model(work):
    text = (work / "acme/model.mlir").read_text()
    weights = [np.float32(json.loads(rows)) for rows in re.findall(r"dense<(.*?)>", text, re.S)]
    return np.float32(np.load(work / "x.npy")), *weights


def test_the_example_calibrates_on_its_own_evaluator(work):
    x, w1, _ = acme_model(work)
    table = json.loads((work / "statistics.json").read_text())["observers"]
    assert [observer["name"] for observer in table] == ["fc1", "fc2"]
    for observer, values in zip(table, [x, np.maximum(x @ w1.T, 0)], strict=True):
        assert observer["count"] == values.size
        seen = [observer["min"], observer["max"], observer["abs_sum"]]
        assert seen == pytest.approx([values.min(), values.max(), abs(values).sum()], rel=1e-5)


def test_the_example_measures_what_rounding_costs(work):
    def rounded(weight):
        scale = abs(weight).max(axis=1, keepdims=True) / 127
        return np.rint(weight / scale) * scale

    x, w1, w2 = acme_model(work)
    exact, first, second = (
        np.maximum(x @ a.T, 0) @ b.T for a, b in [(w1, w2), (rounded(w1), w2), (w1, rounded(w2))]
    )
    flag = "--qopt-analyze-sensitivity=data=x.npy metric=relative_error cache=none"
    printed = call("acme/build/acme-opt", "acme/model.mlir", flag, cwd=work)
    scores = re.findall(
        r"acme.dense .*#qopt.sensitivity<score = (\S+), .*depth = measured", printed
    )
    expected = [np.linalg.norm(y - exact) / np.linalg.norm(exact) for y in (first, second)]
    assert list(map(float, scores)) == pytest.approx(expected, rel=2e-3)


def test_the_example_keeps_its_budget_and_lowers(work):
    tool = work / "acme/build/acme-opt"
    sized = call(tool, "quantized.mlir", "--qopt-analyze-size", cwd=work)
    total = int(re.search(r"func.func .*#qopt.size<bytes = (\d+)", sized)[1])
    # 8 bits for both layers take 122 bytes. 4 bits save 24 on the first, and 12 on the second.
    assert total in (122 - 24, 122 - 12)
    lowered = call(tool, "quantized.mlir", "--convert-qopt-to-linalg", cwd=work)
    assert lowered.count("acme.dense") == 2
    assert "= qopt." not in lowered


def configure(work, folder, lines, *flags, status=0):
    (folder / "CMakeLists.txt").write_text(
        "\n".join(["cmake_minimum_required(VERSION 3.25)", *lines])
    )
    search = f"-DCMAKE_PREFIX_PATH={work}/qopt"
    printed = call("cmake", "-GNinja", "-Bbuild", search, *flags, cwd=folder, status=status)
    return " ".join(printed.split())


def test_the_other_components_link(work, tmp_path):
    (tmp_path / "all.cpp").write_text("""
        #include "qopt/Pipelines/Registration.h"
        namespace mlir::qopt { void registerJITEvaluator(DialectRegistry &); }
        auto *volatile jit = mlir::qopt::registerJITEvaluator;
        int main() { mlir::qopt::registerPasses(); }
    """)
    lines = [
        "project(user CXX)",
        "find_package(QOpt REQUIRED COMPONENTS Pipelines Execution)",
        "find_package(QOpt REQUIRED)",
        "add_executable(everything all.cpp)",
        "target_link_libraries(everything QOpt::Execution)",
        "add_custom_target(check COMMAND everything COMMAND QOpt::qopt-opt --version)",
    ]
    configure(work, tmp_path, lines, *CLANG)
    assert "qopt 0." in call("ninja", "-C", tmp_path / "build", "check")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["find_package(QOpt REQUIRED COMPONENTS JIT)"], "no component 'JIT'"),
        (["find_package(QOpt 0.0 REQUIRED)"], 'requested version "0.0"'),
        (["set(CMAKE_CXX_COMPILER_ID GNU)", "find_package(QOpt REQUIRED)"], "used with clang"),
    ],
)
def test_the_package_refuses(work, tmp_path, lines, message):
    assert message in configure(work, tmp_path, ["project(user C CXX)", *lines], *CLANG, status=1)


def test_the_deb_holds_the_install_and_depends_on_what_it_loads(work):
    assert list_files(work / "deb/usr") == list_files(work / "qopt")
    control = (work / "deb/DEBIAN/control").read_text()
    listed = re.findall(r"(?:^|, )([^ ,]+)", re.search("Depends: (.*)", control)[1])
    depends = set(listed)
    assert len(depends) == len(listed)
    libraries = set()
    for file in [*work.glob("deb/usr/bin/*"), *work.glob("deb/usr/lib/*.so")]:
        for name in re.findall(r"NEEDED.*\[(.*)\]", call("readelf", "--dynamic", file)):
            libraries.add(name)
    for name in libraries:
        packages = re.findall(r"^([^:]+):", call("dpkg-query", "-S", f"*/{name}"), re.MULTILINE)
        assert depends & set(packages), name
    # OpenMP is loaded at run time, from the folder of LLVM 22.
    assert {package for package in depends if package.endswith("-dev")} == {"libomp-22-dev"}
