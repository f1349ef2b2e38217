"""Compiled matmuls and convolutions against NumPy in float64."""

import re
from functools import partial

import numpy as np
import pytest

from contraction_cases import conv, depthwise, layer, matmul, per_row
from layer_forms import CHANNEL, FORMS
from oracle import F32, Scheme
from programs import Program, check_programs, on_vector_engines, share
from support import opt


def blocks(element, size, **options):
    return Scheme(element, axis=1, block=size, **options)


AFFINE = partial(Scheme, affine=True)
# No count is a multiple of any tile, vector or block.
ODD = matmul(13, 75, 37, dynamic=1)
SMALL = matmul(3, 75, 19)

WEIGHT_ONLY = [
    "f32", "f16", "bf16", Scheme("binary"), Scheme("binary", axis=0), Scheme("i2"),
    AFFINE("u2", axis=0), Scheme("i3", axis=0), blocks("u3", 16, affine=True), Scheme("i4"),
    blocks("i4", 32, scale="f16"), blocks("u4", 7, affine=True), blocks("i5", 32, scale="bf16"),
    AFFINE("u6", axis=0), AFFINE("i7"), CHANNEL, AFFINE("u8", axis=0), Scheme("i8", axis=1),
    Scheme("i16", axis=0), AFFINE("u16"), blocks("nf4", 64), Scheme("f8E4M3FN", block=(8, 32)),
    blocks("f4E2M1FN", 32, scale="f8E8M0FNU"), blocks("f4E2M1FN", 16, scale="f8E4M3FN"),
    Scheme("f8E5M2", axis=0),
]  # fmt: skip

# Weights and activations.
BOTH = [
    (CHANNEL, Scheme("i8", axis=0)),
    (CHANNEL, AFFINE("u8")),
    (AFFINE("u8", axis=0), AFFINE("u8", axis=0)),
    (AFFINE("i8"), AFFINE("i8")),
    (AFFINE("u8"), Scheme("i8")),
    (blocks("i8", 32), blocks("i8", 32)),
    (blocks("i8", 32, affine=True), blocks("u8", 32, affine=True)),
    (blocks("i4", 32, scale="f16"), blocks("i8", 32)),
    (blocks("u4", 32, affine=True), blocks("i8", 32, scale="f16")),
    (blocks("i4", 16), AFFINE("u8", axis=0)),
    (blocks("u4", 10, affine=True), AFFINE("i8")),
    (blocks("i4", 64), blocks("i8", 16)),
    (blocks("i4", 16), blocks("i8", 64)),
    (blocks("i4", 128), blocks("i8", 128)),
    (Scheme("i4", axis=0), blocks("u8", 6, affine=True)),
    (AFFINE("i4", axis=0), AFFINE("u8")),
    (Scheme("binary", axis=0), AFFINE("u8")),
    (Scheme("i2"), Scheme("i8", axis=0)),
    (blocks("u3", 32, affine=True), Scheme("i8")),
    (Scheme("i6", axis=0), AFFINE("u4", axis=0)),
    (AFFINE("u7", axis=0), Scheme("i4")),
    (Scheme("i8", block=(8, 32)), Scheme("i8", block=(2, 32))),
    (CHANNEL, Scheme("i8", axis=1)),
    (CHANNEL, Scheme("i16")),
    (blocks("nf4", 32), Scheme("i8", axis=0)),
    (Scheme("f8E4M3FN", axis=0), Scheme("f8E4M3FN")),
]

# The first and the second of two activations. All but the last two are multiplied in integers.
PAIRS = [
    (Scheme("i8"), Scheme("i8")),
    (AFFINE("u8"), AFFINE("u8")),
    (AFFINE("i8", axis=0), AFFINE("i8", axis=0)),
    (AFFINE("u8"), Scheme("i8", axis=0, scale="f16")),
    (Scheme("i8", axis=0), AFFINE("u4", axis=0)),
    (AFFINE("u8"), blocks("i8", 16)),
    (AFFINE("u8"), Scheme("i16")),
]

SHAPES = {
    "one of each": matmul(1, 1, 1),
    "one row": matmul(1, 259, 131),
    "two columns": matmul(67, 5, 2),
    "long": matmul(7, 2051, 17),
    "enough for threads": matmul(131, 130, 133, dynamic=1),
    "conv": conv((2, 19, 9, 11), (21, 19, 3, 3)),
    "conv of 3 channels": conv((2, 3, 17, 19), (35, 3, 7, 7), stride=2),
    "conv, dilated": conv((2, 8, 9, 12), (17, 8, 2, 3), dilation=2),
    "conv 1x1": conv((2, 33, 5, 7), (18, 33, 1, 1)),
    "conv 1x1, strided": conv((2, 6, 5, 7), (18, 6, 1, 1), stride=2),
    "depthwise": depthwise(19),
    "depthwise, strided and dilated": depthwise(35, 2, 2),
    **FORMS,
}


def _cases():
    for scheme in WEIGHT_ONLY:
        yield f"weights {scheme}", partial(layer, SMALL, scheme)
    for weights, activations in BOTH:
        yield f"{weights} by {activations}", partial(layer, ODD, weights, activations)
    for first, second in PAIRS:
        yield f"activations {first} by {second}", partial(layer, ODD, None, first, second=second)
    for name, form in SHAPES.items():
        rows = per_row(form, Scheme("i8"))
        yield f"{name}, f32", partial(layer, form)
        yield f"{name}, run-time weight", partial(layer, form, None)
        yield f"{name}, A8A8", partial(layer, form, None, AFFINE("u8"), second=AFFINE("i8"))
        yield f"{name}, W4", partial(layer, form, blocks("u4", 8, affine=True))
        yield f"{name}, W8A8", partial(layer, form, CHANNEL, rows)
        yield f"{name}, affine W8A8", partial(layer, form, AFFINE("u8", axis=0), AFFINE("u8"))
        yield f"{name}, W4A8", partial(layer, form, blocks("i4", 8), rows)
        yield (
            f"{name}, affine W4A8",
            partial(layer, form, blocks("u4", 4, affine=True), AFFINE("u8")),
        )
    for data in ("f16", "bf16"):
        yield f"{data} data", partial(layer, SMALL, data, data=data)
        yield f"{data} data, run-time weight", partial(layer, SMALL, None, data=data)
        yield f"{data} data, W4", partial(layer, SMALL, blocks("i4", 32), data=data)
        # Integer sums skip the rounding of each dequantized operand to 16 bits.
        yield f"{data} data, W8A8", partial(layer, SMALL, CHANNEL, CHANNEL, data, tolerance=1e-2)


CASES = dict(_cases())


@on_vector_engines
def test_a_share_of_the_layers(engine):
    check_programs({name: CASES[name]() for name in share(CASES, engine, 6)}, engine)


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
@on_vector_engines
def test_all_layers(engine, threads):
    check_programs({name: make() for name, make in CASES.items()}, engine, threads)


def selected(program, *options):
    options = " ".join(["target=x86-64-v3 stop-after=select", *options])
    return opt(program.text, f"--qopt-cpu-pipeline={options}", "--mlir-print-op-generic")


def test_two_activations_are_multiplied_in_integers():
    """AVX2 multiplies codes as 16-bit words."""
    texts = [selected(layer(ODD, None, first, second=second)) for first, second in PAIRS]
    inputs = re.findall(r'"qopt_kernel\.contract".* : \(tensor<[\d?x]*(\w+)>', "".join(texts))
    assert inputs == ["i16"] * 5 + ["f32"] * 2


@pytest.mark.parametrize(
    ("weights", "simulate", "sums"),
    [(CHANNEL, False, "i32"), (CHANNEL, True, "f32"), (blocks("i4", 4), False, "f32")],
)
def test_sums_of_a_depthwise_convolution(weights, simulate, sums):
    text = selected(layer(depthwise(19), weights, AFFINE("u8")), f"simulate={simulate}".lower())
    assert ("linalg.depthwise" in text) == (sums == "f32")
    assert ("tensor<2x7x9x19xi32>" in text) == (sums == "i32")


def _extreme(depth, weights, activations, constant=True):
    """Each operand has rows at either end of its codes, and a range that gives it scale 1."""

    def rows(scheme):
        least, greatest = scheme.limits
        matrix = np.repeat(F32([[greatest], [least], [greatest]]), depth, 1)
        matrix[0, -1], matrix[1, -1], matrix[2, ::2] = least, greatest, least
        return matrix

    sample = rows(activations), rows(weights)
    stored, second = (weights, None) if constant else (None, weights)
    program = layer(matmul(3, depth, 3), stored, activations, sample=sample, second=second)
    sums = sample[0].astype(np.int64) @ sample[1].astype(np.int64).T
    return Program(program.text, [(list(sample[: 1 if constant else 2]), [F32(sums)])])


@on_vector_engines
def test_integer_sums_are_exact(engine):
    """Pairs of these products overflow 16 bits, and the longest sums overflow 32."""
    u8, full = AFFINE("u8"), AFFINE("i8")
    programs = {
        "u8 by i8": _extreme(3, Scheme("i8"), u8),
        "-128 by -128": _extreme(1027, full, full),
        "u4 by u8": _extreme(4099, AFFINE("u4"), u8),
        "u7 by i8": _extreme(1027, AFFINE("u7"), full),
        "the longest in 32 bits": _extreme(2**15, u8, u8),
        "two activations": _extreme(2**15, u8, u8, constant=False),
        "beyond 32 bits": _extreme(2**16 + 5, u8, u8),
        "beyond 32 bits, signed": _extreme(2**17 + 2**12, Scheme("i8"), Scheme("i8")),
    }
    check_programs(programs, engine, threads=1)
