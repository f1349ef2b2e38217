"""Faults that other quantizers have shipped. A test's name, or its parameter, is the kind of fault.

`test_cuda.py` runs the same ops and layers as PTX. `test_op_extremes.py` runs the tensors of
`test_32_bit_sizes` on the CPU.
"""

import json
import os

import numpy as np
import pytest

from analysis_support import report
from engines import ENGINES, where_runnable
from known_faults import (
    LAYER_FAULTS,
    OP_FAULTS,
    TRANSPOSED,
    function,
    layer_programs,
    matmul,
    op_results,
)
from layer_forms import CHANNEL, fake_quantize
from oracle import F32
from programs import VECTOR_ENGINES, find_problems
from support import BIN_DIR, SANITIZED, dense, diagnostic, opt, run, tool
from test_calibrate import assert_describes, heavy_tailed, observer, save, statistics

on_evaluators = pytest.mark.parametrize("evaluator", ["host", "reference"])


def together(engines):
    """Keeps the tests of an engine in one process, where they share one compilation."""
    return [
        pytest.param(name, marks=[*each.marks, pytest.mark.xdist_group(f"faults-{name}")])
        for each in engines
        for name in each.values
    ]


@pytest.fixture(scope="module", params=together(ENGINES))
def ops(request):
    return op_results(request.param)


@pytest.mark.parametrize("kind", OP_FAULTS)
def test_op(kind, ops):
    for got, right in ops[kind]:
        np.testing.assert_array_equal(got, right)


@pytest.fixture(
    scope="module",
    params=together(where_runnable("reference", *VECTOR_ENGINES, "vulkan", "linalg")),
)
def layer_problems(request):
    if request.param == "linalg":
        return find_problems(layer_programs(), "reference", 1, ["--convert-qopt-to-linalg"])
    return find_problems(layer_programs(), request.param, 1, [])


@pytest.mark.parametrize("kind", LAYER_FAULTS)
def test_layer(kind, layer_problems):
    assert [problem for problem in layer_problems if kind in problem] == []


def test_wrong_channel_axis():
    model = opt(function(TRANSPOSED, (2, 2), (2, 2)), "--qopt-quantize")
    assert "dense<[[127, 32], [127, 32]]> : tensor<2x2xi8>" in model


@on_evaluators
def test_nan_spoils_calibration(evaluator, tmp_path):
    data = f"data={save(tmp_path / 'x', F32([[np.nan, 1, 2, 3, np.inf]]))} evaluator={evaluator}"
    entry = statistics(observer((1, 5)), data)
    assert_describes(entry, F32([1, 2, 3]))
    assert entry["non_finite"] == 2
    warning = tool("qopt-opt", f"--qopt-calibrate={data}", stdin=observer((1, 5))).stderr
    assert "warning: 'x' has 2 values that are NaN or infinite, among 5" in warning


@pytest.mark.parametrize("target", ["host", "reference", "vulkan"])
def test_tied_weight_stored_twice(target, tmp_path):
    table = np.random.default_rng(0).normal(size=(1000, 64)).astype(F32)
    model = f"""
    func.func @main(%ids: tensor<3xi64>) -> tensor<3x1000xf32> {{
      %table = arith.constant {dense(table)}
      %e = tensor.empty() : tensor<3x64xf32>
      %rows = linalg.map ins(%e : tensor<3x64xf32>) outs(%e : tensor<3x64xf32>)
          (%unused: f32, %out: f32) {{
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %id = tensor.extract %ids[%i] : tensor<3xi64>
        %entry = arith.index_cast %id : i64 to index
        %value = tensor.extract %table[%entry, %j] : tensor<1000x64xf32>
        linalg.yield %value : f32
      }}
      %f = tensor.empty() : tensor<64x1000xf32>
      %head = linalg.transpose ins(%table : tensor<1000x64xf32>) outs(%f : tensor<64x1000xf32>)
          permutation = [1, 0]
      %zero = arith.constant dense<0.0> : tensor<3x1000xf32>
      %y = linalg.matmul ins(%rows, %head : tensor<3x64xf32>, tensor<64x1000xf32>)
          outs(%zero : tensor<3x1000xf32>) -> tensor<3x1000xf32>
      return %y : tensor<3x1000xf32>
    }}"""
    path = tmp_path / "tied.mlirbc"
    opt(model, "--qopt-quantize", "--emit-bytecode", "-o", path)
    assert 68000 < path.stat().st_size < 70000
    assert "tensor<1000xf32>" in opt(path, "--mlir-elide-resource-strings-if-larger=1")
    assert report(path, "--qopt-analyze-size")["layers"][1]["size"]["bytes"] == 0
    stored, ids = fake_quantize(table, CHANNEL), np.array([999, 0, 17])
    want = stored[ids] @ stored.T
    np.testing.assert_allclose(run(path, ids, target=target)[0], want, atol=2e-6 * want.max())


@pytest.mark.skipif(SANITIZED, reason="the sanitizers hold on to freed memory")
def test_calibration_hoards_samples(tmp_path):
    model = tmp_path / "model.mlir"
    model.write_text(observer((1, 65536)))

    def peak(batches):
        data = tmp_path / f"{batches}.npy"
        # Written in pieces, since a child's peak starts from its parent's.
        with data.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (batches, 65536)}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines([heavy_tailed(65536).tobytes()] * batches)
        command = [BIN_DIR / "qopt-opt", model, f"--qopt-calibrate=data={data}", "-o", os.devnull]
        _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
        assert status == 0
        return usage.ru_maxrss << 10

    assert peak(512) - peak(32) < 10e6  # The samples differ by 126 MB.


@on_evaluators
def test_shapes_vary_between_samples(evaluator, tmp_path):
    x = heavy_tailed(1, 8, 8)
    save(tmp_path / "a", x[:, :3])
    save(tmp_path / "b", x[:, 3:])
    entry = statistics(observer((1, None, 8)), f"data={tmp_path} evaluator={evaluator}")
    assert_describes(entry, x)


@pytest.mark.parametrize(
    ("kind", "size"), [("32768x16385xf32", 2_147_614_720), ("65536x32769xi8", 2_147_549_184)]
)
def test_32_bit_sizes(kind, size):
    """A GPU names its limit. Sizes that wrapped around would pass for small or negative ones."""
    element = kind.split("x")[-1]
    model = f"""func.func @main() -> tensor<{kind}> {{
      %one = arith.constant {"1.0" if element == "f32" else 1} : {element}
      %all = tensor.splat %one : tensor<{kind}>
      return %all : tensor<{kind}>
    }}"""
    error = diagnostic("qopt-run", "-", "--target=vulkan", f"--output={os.devnull}", stdin=model)
    device = json.loads(tool("qopt-run", "--list-devices").stdout)["vulkan"]["devices"][0]
    assert f"needs {size} bytes, but '{device['name']}' allows" in error


@pytest.mark.parametrize(
    ("weight", "word", "cause"),
    [
        (np.nan, "i4-symmetric-channel", "its weight has a NaN or an infinity"),
        (1e6, "f16", "f16"),
    ],
)
def test_silent_fallback(weight, word, cause):
    w = np.arange(24.0).reshape(6, 4)
    w[2, 1] = weight
    model = function(matmul(w), (1, 6), (1, 4))
    done = tool("qopt-opt", f"--qopt-quantize=weights={word}", stdin=model)
    (remark,) = [line for line in done.stderr.splitlines() if "remark: layer" in line]
    assert cause in remark.split("is left in float")[1]
    # Both the forecast and the count afterwards are those of f32.
    for text in (model, done.stdout):
        (layer,) = report(text, f"--qopt-analyze-size=weights={word}")["layers"]
        assert (layer["weights"], layer["size"]["bytes"]) == ("f32", 96)
