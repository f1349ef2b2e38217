"""Slices that leave a function or enter a loop, partly static types, and empty tensors."""

import numpy as np
import pytest

from linalg_ir import EXTENTS, program
from programs import check_programs

M = "tensor<?x?xf32>"
# All columns but the last. The rows of this view lie further apart than their length.
TRIM = f"""
    %n = arith.negf %a : {M}
    %k = arith.subi %a1, %c1 : index
    %s = tensor.extract_slice %n[0, 0] [%a0, %k] [1, 1] : {M} to {M}
"""


def trimmed(body, compute):
    return program("?x?xf32 -> ?x?xf32", TRIM + body, compute, extents=EXTENTS)


def pad(source, result, high, compute):
    body = f"""
    %r0 = tensor.pad %a low[0, 1] high[{high}, 0] {{
    ^bb0(%i: index, %j: index):
      %k = arith.index_cast %j : index to i32
      tensor.yield %k : i32
    }} : tensor<{source}> to tensor<{result}>"""
    return program(f"{source} -> {result}", body, compute)


def concat(first, second, result):
    body = f"""%r0 = tensor.concat dim(1) %a, %b
        : (tensor<{first}>, tensor<{second}>) -> tensor<{result}>"""
    return program(f"{first}, {second} -> {result}", body, lambda *parts: np.hstack(parts))


def softmax(source, result):
    body = f"""%e = tensor.empty({"%a0" * ("?" in result)}) : tensor<{result}>
    %r0 = linalg.softmax dimension(1) ins(%a : tensor<{source}>) outs(%e : tensor<{result}>)
        -> tensor<{result}>"""

    def compute(a):
        return np.exp(a) / np.exp(a).sum(1, keepdims=True)

    return program(f"{source} -> {result}", body, compute, 1e-5, extents=[(4,)])


CASES = {
    "softmax of a more static input": softmax("4x7xf32", "?x7xf32"),
    "softmax to a more static output": softmax("?x7xf32", "4x7xf32"),
    "return a slice": trimmed(f"return %s : {M}", lambda a: -a[:, :-1]),
    "read a slice": trimmed(f"%r0 = arith.addf %s, %s : {M}", lambda a: -2 * a[:, :-1]),
    "return what is also padded": program(
        "2x17xf32 -> ?x?xf32, 2x18xf32",
        f"""
        %n = arith.negf %a : tensor<2x17xf32>
        %r0 = tensor.cast %n : tensor<2x17xf32> to {M}
        %zero = arith.constant 0.0 : f32
        %r1 = tensor.pad %n low[0, 0] high[0, 1] {{
        ^bb0(%i: index, %j: index):
          tensor.yield %zero : f32
        }} : tensor<2x17xf32> to tensor<2x18xf32>""",
        lambda a: (-a, np.pad(-a, [(0, 0), (0, 1)])),
    ),
    "pad no rows": pad("0x?xi32", "0x?xi32", 0, lambda a: np.zeros((0, a.shape[1] + 1))),
    "pad no rows to some": pad("0x2xi32", "2x3xi32", 2, lambda _: [[0, 1, 2]] * 2),
    "pad no columns": pad("3x0xi32", "3x1xi32", 0, lambda _: [[0]] * 3),
    "join no rows": concat("0x2xf32", "0x3xf32", "0x5xf32"),
    "append no columns": concat("?x2xf32", "?x0xf32", "?x2xf32"),
}
CPU_CASES = {
    "loop over a slice": trimmed(
        f"""%r0 = scf.for %i = %c0 to %a0 step %a0 iter_args(%p = %s) -> {M} {{
          %q = arith.negf %p : {M}
          scf.yield %q : {M}
        }}""",
        lambda a: a[:, :-1],
    ),
    "branch to a slice": trimmed(
        f"""%many = arith.cmpi ugt, %a0, %c3 : index
        %r0 = scf.if %many -> {M} {{ scf.yield %s : {M} }} else {{ scf.yield %a : {M} }}""",
        lambda a: -a[:, :-1] if len(a) > 3 else a,
    ),
}


@pytest.mark.parametrize("engine", ["reference", "host", "vulkan"])
def test_views(engine):
    check_programs(CASES if engine == "vulkan" else CASES | CPU_CASES, engine)
