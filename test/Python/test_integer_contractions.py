"""--convert-qopt-to-linalg on quantized layers, against NumPy in float64."""

import re

import numpy as np
import pytest

from integer_ir import Network
from integer_oracle import Grid
from layer_forms import CHANNEL, convolve, window
from oracle import Scheme
from programs import Program, check_programs
from support import opt, tool
from test_contractions import AFFINE, BOTH, CASES, _extreme

CONVERT = "--convert-qopt-to-linalg"
PAIRS = [f"{weights} by {activations}" for weights, activations in BOTH]
# These have a scale for each term of a sum, 16-bit codes, or codes that are not integers.
FLOAT = PAIRS[-4:]
INTEGER = PAIRS[:-4] + [name for name in CASES if re.search("W[48]A8", name)]
FLOAT_PRODUCT = re.compile(
    r'"linalg\.\w+"\(.*\n.*bb0\(%\w+: (f32|b?f16), %\w+: \1, %\w+: f32\):\n'
    r"(?:.*extf.*\n)*.*mulf.*\n.*addf"
)


def check(programs):
    check_programs(programs, "reference", threads=1, passes=[CONVERT])


def has_float_contraction(text, *flags):
    return bool(FLOAT_PRODUCT.search(opt(text, *flags, "--mlir-print-op-generic")))


def check_in_integers(names):
    programs = {name: CASES[name]() for name in names}
    text = "".join(p.text.replace("@main", f"@f{n}") for n, p in enumerate(programs.values()))
    assert has_float_contraction(text, f"{CONVERT}=simulate")
    assert not has_float_contraction(text, CONVERT)
    check(programs)


@pytest.mark.parametrize("part", range(2))
def test_a_share_of_the_layers(part):
    check_in_integers(INTEGER[part::5])


@pytest.mark.slow
@pytest.mark.parametrize("part", range(2, 5))
def test_the_other_layers(part):
    check_in_integers(INTEGER[part::5])


def test_other_layers_stay_float_and_say_why():
    programs = {name: CASES[name]() for name in FLOAT}
    for program in programs.values():
        assert has_float_contraction(program.text, CONVERT)
        assert "is computed in float: " in tool("qopt-opt", CONVERT, stdin=program.text).stderr
    check(programs)


def test_sums_are_exact():
    u8, full = AFFINE("u8"), AFFINE("i8")
    check(
        {
            "u8 by i8": _extreme(3, Scheme("i8"), u8),
            "-128 by -128": _extreme(1027, full, full),
            "u4 by u8": _extreme(4099, AFFINE("u4"), u8),
            "the longest in 32 bits": _extreme(33_025, u8, u8),
            "just beyond": _extreme(33_028, u8, u8),
            "beyond 32 bits, signed": _extreme(2**17 + 2**12 + 1, CHANNEL, Scheme("i8")),
        }
    )


def test_a_dynamic_depth_is_cut_into_chunks():
    text = """
    func.func @main(%a: tensor<2x?xi8>, %b: tensor<?x3xi8>) -> tensor<2x3xf32> {
      %one = arith.constant dense<1.0> : tensor<f32>
      %zero = arith.constant dense<3> : tensor<i8>
      %x = qopt.dequantize %a, %one, %zero as <u8, affine>
          : (tensor<2x?xi8>, tensor<f32>, tensor<i8>) -> tensor<2x?xf32>
      %y = qopt.dequantize %b, %one, %zero as <u8, affine>
          : (tensor<?x3xi8>, tensor<f32>, tensor<i8>) -> tensor<?x3xf32>
      %init = arith.constant dense<0.0> : tensor<2x3xf32>
      %z = linalg.matmul ins(%x, %y : tensor<2x?xf32>, tensor<?x3xf32>)
          outs(%init : tensor<2x3xf32>) -> tensor<2x3xf32>
      return %z : tensor<2x3xf32>
    }"""
    rng = np.random.default_rng(0)
    calls = []
    for depth in (0, 1, 7, 100_003):
        a, b = rng.integers(200, 256, (2, depth)), rng.integers(200, 256, (depth, 3))
        calls.append(([np.uint8(a), np.uint8(b)], [np.float32((a - 3) @ (b - 3))]))
    check({"dynamic": Program(text, calls)})


@pytest.mark.parametrize("unsigned", [False, True])
def test_padding_after_the_dequantize_is_real_zero(unsigned):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-128, 128, (1, 2, 4, 4)), rng.integers(-128, 128, (3, 2, 3, 3))
    net = Network()
    operands = [net.pad(net.input(x, Grid(1, -128), unsigned), 0), net.weight(w, 1, 5)]
    y = net.named(f"conv_2d_nchw_fchw {window(2)}", operands, net.fill(0, (1, 3, 4, 4)))
    want = convolve(np.pad(x + 128, ((0, 0), (0, 0), (1, 1), (1, 1))), w - 5)
    assert not has_float_contraction(net.text(y), CONVERT)
    check({"padded": net.program(y, want, np.float32)})
