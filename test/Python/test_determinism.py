"""The same input gives the same bytes at any number of threads."""

import os
from contextlib import contextmanager

import numpy as np
import pytest

from analysis_support import Network
from support import opt, run, tool


@contextmanager
def one_core():
    """The tools then start one thread in each of their pools."""
    cores = os.sched_getaffinity(0)
    if len(cores) == 1:
        pytest.skip("needs two cores")
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@pytest.fixture
def net(tmp_path):
    """Large enough that folding and the kernels share out their work."""
    net = Network(widths=(700, 515, 130, 10))
    net.save(tmp_path)
    return net


@pytest.mark.parametrize(
    "passes",
    [
        ["--qopt-quantize=weights=ternary"],
        ["--qopt-calibrate={data}", "--qopt-quantize=activations=static method=mse"],
        [
            "--qopt-analyze-sensitivity={data} weights=i4-affine-channel",
            "--qopt-report=format=html",
        ],
        ["--qopt-plan={data} max-bytes=20% output=-"],
        ["--qopt-quantize=activations=dynamic", "--qopt-cpu-pipeline=target=x86-64-v3"],
        ["--qopt-quantize=activations=dynamic", "--qopt-gpu-pipeline=target=vulkan"],
    ],
    ids=["fold", "calibrate", "sensitivity", "plan", "cpu", "gpu"],
)
def test_passes(passes, net, tmp_path):
    def digest(*flags):
        # pytest would take minutes to show how two models differ.
        return hash(opt(tmp_path / "float.mlir", *flags))

    flags = [flag.format(data=f"data={tmp_path}/x.npy cache=none") for flag in passes]
    with one_core():
        serial = digest(*flags, "--mlir-disable-threading")
    assert digest(*flags) == serial


@pytest.mark.parametrize("flags", [[], ["--qopt-quantize=weights=group_wise activations=dynamic"]])
def test_results(flags, net):
    model = opt(net.ir(), *flags)
    assert "omp.parallel" in opt(model, "--qopt-cpu-pipeline=threads=2")
    first, *others = (run(model, net.x, flags=[f"--threads={n}"])[0] for n in (1, 2, 7))
    for other in others:
        np.testing.assert_array_equal(other.view(np.uint32), first.view(np.uint32))


def test_libraries(net, tmp_path):
    def build():
        tool("qopt-compile", tmp_path / "float.mlir", "-o", tmp_path / "libnet.so")
        return hash((tmp_path / "libnet.so").read_bytes())

    with one_core():
        serial = build()
    assert build() == serial
