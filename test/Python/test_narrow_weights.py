"""Weights of 2 to 7 bits are never expanded when a model runs, and cost what their kernels read."""

import json
import math
import re

import numpy as np
import pytest

from analysis_support import Network, column, report
from support import dense, opt, tool

BITS = (2, 3, 5, 6, 7)
DEPTH, COLUMNS = 384, 64
WIDTHS = {"f16": 2, "i16": 2, "f32": 4, "i32": 4}


@pytest.mark.parametrize("activations", ["none", "dynamic"])
@pytest.mark.parametrize("bits", BITS)
def test_the_speed_analysis_counts_the_bytes_of_the_emitted_panels(bits, activations):
    model = Network((DEPTH, COLUMNS), batch=1).ir()
    moved, held = [], []
    for word in ("i8-symmetric-channel", f"u{bits}-affine-block32-f16", f"i{bits}-affine-channel"):
        options = f"weights={word} activations={activations}"
        select = "--qopt-cpu-pipeline=target=x86-64-v3 stop-after=select"
        ir = opt(model, f"--qopt-quantize={options}", select)
        assert ir.count("qopt_kernel.contract") == 1
        assert not re.search(r"qopt\.(dequantize|unpack)", ir)
        panels = re.findall(r"arith\.constant .* : tensor<(\d+)x(\d+)x(\d+)x(\d+)x(\w+)>", ir)
        held.append(sum(math.prod(map(int, shape)) * WIDTHS[name] for *shape, name in panels))
        (count,) = column(report(model, f"--qopt-analyze-speed={options}"), "speed", "bytes_moved")
        moved.append(count)
    # The rest is a few passes over one row of inputs, whatever the weight.
    rest = np.subtract(moved, held)
    if activations == "none":
        assert rest.tolist() == [4 * (DEPTH + COLUMNS)] * 3
    else:
        assert ((rest > 4 * DEPTH) & (rest < 13 * DEPTH)).all(), rest


def tied_table(entries, width):
    """An embedding lookup, and then an output layer on the same table."""
    table = np.random.default_rng(0).normal(size=(entries, width)).astype(np.float32)
    w, h, y = f"tensor<{entries}x{width}xf32>", f"tensor<1x{width}xf32>", f"tensor<1x{entries}xf32>"
    return f"""
    func.func @main(%ids: tensor<1x1xi64>) -> {y} {{
      %w = arith.constant {dense(table)}
      %h = tensor.gather %w[%ids] gather_dims([0]) : ({w}, tensor<1x1xi64>) -> {h}
      %zero = arith.constant dense<0.0> : {y}
      %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
          affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
          ins(%h, %w : {h}, {w}) outs(%zero : {y}) -> {y}
      return %y : {y}
    }}"""


@pytest.mark.parametrize("bits", BITS)
def test_no_buffer_holds_a_whole_table(bits, tmp_path):
    entries, width = 512, 512
    activations = "dynamic" if bits % 3 else "none"
    options = f"weights=u{bits}-affine-block64-f16 activations={activations}"
    model, ids = tmp_path / "model.mlir", tmp_path / "ids.npy"
    model.write_text(opt(tied_table(entries, width), f"--qopt-quantize={options}"))
    np.save(ids, np.int64([[7]]))
    done = tool("qopt-run", model, f"--input={ids}", "--benchmark", "--iterations=1")
    assert json.loads(done.stdout)["buffer_memory_bytes"] < entries * width / 8
