"""What the tests of the Python package and of its command share."""

import os
import subprocess
import sys

import numpy as np

from support import ROOT, TIMEOUT

ENVIRONMENT = {"PYTHONPATH": str(ROOT / "python")}
FEW = ["u4-affine-channel-f16", "i8-symmetric-channel", "f16"]

# Each call takes some milliseconds, so a million samples take hours.
SLOW_MODEL = """
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 1000000 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<1x2xf32> {
    %b = math.cos %a : tensor<1x2xf32>
    scf.yield %b : tensor<1x2xf32>
  }
  %w = arith.constant dense<[[2.0, 0.0], [0.0, 1.0]]> : tensor<2x2xf32>
  %zero = arith.constant dense<0.0> : tensor<1x2xf32>
  %z = linalg.matmul ins(%y, %w : tensor<1x2xf32>, tensor<2x2xf32>)
      outs(%zero : tensor<1x2xf32>) -> tensor<1x2xf32>
  return %z : tensor<1x2xf32>
}
"""


def write_slow_job(folder):
    (folder / "slow.mlir").write_text(SLOW_MODEL)
    np.save(folder / "many.npy", np.ones((1_000_000, 2), np.float32))


def python(*args, cwd=None, status=0, **variables):
    """Runs Python with the package on its path, and returns the completed process."""
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env={**os.environ, **ENVIRONMENT, **variables},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert done.returncode == status, done.stderr
    return done


def to_onnx(net):
    """Returns a `Network` as an ONNX model from `x` to `y`."""
    from onnx import TensorProto, helper, numpy_helper

    names = ["x", *(f"h{i}" for i in range(1, len(net.weights))), "y"]
    nodes, constants = [], []
    for i, (weight, bias) in enumerate(zip(net.weights, net.biases, strict=True)):
        own = [f"fc{i}.weight", f"fc{i}.bias"]
        constants += map(numpy_helper.from_array, (weight, bias), own)
        nodes.append(helper.make_node("Gemm", [names[i], *own], [names[i + 1]], transB=1))
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
        for name, width in (("x", net.widths[0]), ("y", net.widths[-1]))
    )
    graph = helper.make_graph(nodes, "g", [x], [y], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
