"""qopt-run and the benchmark's kit on a mock CUDA driver, which runs the PTX on the host."""

import ctypes
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import engines
import op_cases
from known_faults import layer_programs, op_results
from oracle import F32, Scheme
from programs import check_programs
from random_cases import CHAINS, Generator
from support import ROOT, TIMEOUT, tool

HERE = Path(__file__).parent
CUDA_INCLUDE = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
CASE = op_cases.single(
    op_cases.quantize, Scheme("i8"), x=F32([0.25, 0.75, 1.25, 1.75]), parameters=[F32(0.5)]
)


@pytest.fixture(scope="module")
def mock_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    header = ["-DHAVE_CUDA_H", f"-I{CUDA_INCLUDE}"] if (CUDA_INCLUDE / "cuda.h").exists() else []
    source, library = HERE / "Inputs" / "mock_cuda.c", folder / "libcuda.so.1"
    flags = ["-O1", "-Wall", "-Werror", "-shared", "-fPIC", *header]
    subprocess.run(["clang-22", *flags, source, "-o", library], check=True)
    return folder


@pytest.fixture
def log(mock_folder, monkeypatch, tmp_path):
    """Installs the mock, and gives a function that returns the calls of the last process."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(mock_folder), prepend=":")
    monkeypatch.setenv("MOCK_CUDA_FOLDER", str(tmp_path))
    compiler = [sys.executable, "-S", str(HERE / "ptx_to_c.py")]
    monkeypatch.setenv("MOCK_CUDA_COMPILER", shlex.join(compiler))
    return lambda: (tmp_path / "log").read_text().split()


@pytest.fixture
def quantize(tmp_path):
    def quantize(*flags, target="cuda", status=0):
        np.savez(tmp_path / "in.npz", *CASE.inputs(CASE.calls[0]))
        flags = [f"--target={target}", f"--input={tmp_path}/in.npz", *flags]
        return tool("qopt-run", "-", *flags, stdin=CASE.write("main")[0], status=status)

    return quantize


def test_order_of_calls(log, quantize):
    assert "[0, 2, 2, 4]" in quantize().stdout
    calls = [name for name in log() if not name.startswith(("cuCtx", "cuDeviceGet"))]
    assert calls == [
        *["cuInit", "cuDeviceTotalMem_v2", "cuDevicePrimaryCtxRetain"],
        *["cuModuleLoadDataEx", "cuModuleGetFunction", "cuStreamSynchronize"],
        *["cuMemAlloc_v2"] * 3,
        *["cuMemcpyHtoD_v2"] * 2,
        *["cuLaunchKernel", "cuMemcpyDtoH_v2", "cuStreamSynchronize"],
        "cuStreamSynchronize",
        *["cuMemFree_v2"] * 3,
        *["cuModuleUnload", "cuDevicePrimaryCtxRelease_v2"],
    ]


def test_repeated_calls_allocate_nothing(log, quantize):
    done = quantize("--benchmark", "--warmup=1", "--iterations=4", "--no-memory")
    assert json.loads(done.stdout)["median_seconds"] > 0
    assert (log().count("cuLaunchKernel"), log().count("cuMemAlloc_v2")) == (5, 3)


@pytest.mark.parametrize(
    ("function", "nth"),
    [
        *((f"cuDevice{name}", 1) for name in ("GetCount", "Get", "GetName", "TotalMem_v2")),
        ("cuInit", 1),
        ("cuDeviceGetAttribute", 3),
        ("cuDevicePrimaryCtxRetain", 1),
        ("cuCtxPushCurrent_v2", 1),
        ("cuModuleLoadDataEx", 1),
        ("cuModuleGetFunction", 1),
        ("cuMemAlloc_v2", 2),
        ("cuMemcpyHtoD_v2", 2),
        ("cuLaunchKernel", 1),
        ("cuMemcpyDtoH_v2", 1),
        ("cuStreamSynchronize", 2),
    ],
)
def test_failed_call_is_reported_and_leaks_nothing(
    log, quantize, monkeypatch, tmp_path, function, nth
):
    monkeypatch.setenv("MOCK_CUDA_FAIL", f"{function} {nth} 700")
    error = quantize(f"--output={tmp_path}/q.npy", status=1).stderr
    assert f"{function} failed with CUDA_ERROR_ILLEGAL_ADDRESS (as the mock was told)" in error
    assert not (tmp_path / "q.npy").exists()
    # The mock aborts if the context is released with memory or modules in it.
    retained = "cuCtxPushCurrent_v2" in log()
    assert (log()[-1] == "cuDevicePrimaryCtxRelease_v2") == retained


@pytest.mark.parametrize(
    ("variable", "value", "target", "message"),
    [
        ("DEVICE", "0", "cuda", "the CUDA driver finds no device"),
        ("DEVICE", "1 7 5", "cuda", "sm_80 or later, but 'Mock GPU' is sm_75"),
        ("DEVICE", "1 8 6", "sm_90", "cannot run code for sm_90 on 'Mock GPU'"),
        ("DEVICE", "1 9 0 1 32", "cuda", "cannot allocate 16 bytes on 'Mock GPU', which has 32"),
        ("FAIL", "cuInit 1 12345", "cuda", "cuInit failed with CUDA error 12345"),
        ("COMPILER", "false", "cuda", "CUDA_ERROR_INVALID_PTX (as the mock was told): the mock"),
    ],
)
@pytest.mark.usefixtures("log")
def test_unusable_device(quantize, monkeypatch, variable, value, target, message):
    monkeypatch.setenv(f"MOCK_CUDA_{variable}", value)
    assert message in quantize(target=target, status=1).stderr


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


@pytest.mark.skipif(has_driver(), reason="this machine has a driver")
def test_missing_driver(quantize):
    assert "no CUDA driver is installed" in quantize(status=1).stderr


@pytest.mark.usefixtures("log")
def test_device_is_listed(monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_DEVICE", "1 8 9 100 4096")
    (device,) = json.loads(tool("qopt-run", "--list-devices").stdout)["cuda"]["devices"]
    assert (device["name"], device["target"]) == ("Mock GPU", "sm_80")
    assert (device["max_blocks"], device["memory_bytes"], device["subgroup_size"]) == (
        100,
        4096,
        32,
    )


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 9))]
)
@pytest.mark.usefixtures("log")
def test_ptx_gives_the_oracles_bits(monkeypatch, seed):
    # With a limit of three blocks, kernels must stride.
    monkeypatch.setenv("MOCK_CUDA_DEVICE", f"1 {8 + seed % 2} 0 3")

    def raw_results(cases, target):
        text, *others = engines._program(cases)
        text = text.replace("attributes {no_inline}", "")
        return list(engines._run_jit(text, *others, target=target))

    monkeypatch.setattr(engines, "raw_results", raw_results)
    cases = Generator("ptx", seed).cases(len(CHAINS))
    for case in cases:
        del case.calls[2:]
    engines.check(cases, "cuda")


@pytest.mark.usefixtures("log")
def test_known_faults():
    for kind, pairs in op_results("cuda", long=False).items():
        for got, right in pairs:
            np.testing.assert_array_equal(got, right, err_msg=kind)
    check_programs(layer_programs(), "cuda")


def python(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=False, timeout=TIMEOUT
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize(
    "share",
    [
        pytest.param(["--cases=2", "--kernels", "dynamic", "matvec4"], id="some"),
        pytest.param([], id="all", marks=pytest.mark.slow),
    ],
)
@pytest.mark.usefixtures("log")
def test_kit_runs_and_finds_a_wrong_value(monkeypatch, tmp_path, share):
    kit, report = tmp_path / "kit", tmp_path / "report.json"
    with monkeypatch.context() as exporting:
        exporting.setenv("PYTHONPATH", str(HERE), prepend=":")
        script = ROOT / "test" / "Benchmarks" / "gpu.py"
        python(script, f"--export={kit}", "--side=64", "--targets", "sm_80", *share)
    flags = ["--runs=1", "--flush-bytes=16", "--torch-device=none", f"--json={report}"]
    assert " passed, 0 failed" in python(kit / "run.py", *flags).stdout
    rows = {row["title"]: row for row in json.loads(report.read_text())["rows"]}
    assert rows["Dynamic per tensor"]["bytes"] == 64 * 64 * (2 * 4 + 1) + 5

    with np.load(kit / "data" / "dynamic.npz") as file:
        arrays = dict(file)
    arrays["out0_0"][3, 5] ^= 1
    np.savez(kit / "data" / "dynamic.npz", **arrays)
    error = python(kit / "run.py", *flags, status=1).stderr
    assert "dynamic: result 0 differs in 8 places; at (3, 5)" in error
