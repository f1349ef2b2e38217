"""--convert-qopt-to-linalg=integer-only against the arithmetic that its page specifies."""

import itertools
import math
import re

import numpy as np
import pytest

from contraction_cases import _write_weight
from integer_ir import Network
from integer_oracle import Addend, Grid, exact, magnitude, rescale, summed, wide_grid
from layer_forms import CHANNEL, FORMS, convolve, maps, window
from op_ir import Writer
from oracle import Scheme
from programs import Program, check_programs
from support import opt, run, tensor_type

CONVERT = "--convert-qopt-to-linalg=integer-only=1 integer-signatures=1"
NO_CLAMP = (-np.inf, np.inf)
TRANSPOSED = "matmul indexing_maps = " + maps("m, n, k", "m, k", "n, k", "m, n")


def check(programs):
    assert not re.search(r"xf32|: f32\n", opt(next(iter(programs.values())).text, CONVERT))
    check_programs(programs, "reference", threads=1, passes=[CONVERT])


def codes(shape, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, shape)


def every_code():
    return np.arange(-128, 128)


def f32(values):
    return np.asarray(values, np.float32).astype(np.float64)


def checked_rescale(addends, grid, offset=0.0, clamp=NO_CLAMP):
    """The specified codes, which must also be the nearest to the real values, or all but."""
    want = rescale(addends, grid, offset, clamp)
    assert np.abs(want - exact(addends, grid, offset, clamp)).max() <= 0.52
    return want


def products(compute, x, grid, w, scales, zeros):
    """The addend of a contraction whose weight has its channels first."""
    centered = w - np.reshape(zeros, (-1, *[1] * (w.ndim - 1)))
    sums = compute(x - grid.zero, centered)
    bound = w[0].size * (128 + abs(grid.zero)) * (128 + int(np.abs(zeros).max()))
    return summed(sums, (grid.scale * f32(scales)).reshape(-1, *[1] * (sums.ndim - 2)), bound)


def dense_layer(x, grid, w, scales, bias, out, zeros=0, clamp=NO_CLAMP, unsigned=False):
    """Without `out`, the result is i32."""
    scales, bias, zeros = (np.broadcast_to(each, len(w)) for each in (scales, bias, zeros))
    net = Network()
    operands = [net.input(x, grid, unsigned), net.weight(w, scales, zeros)]
    y = net.named(TRANSPOSED, operands, net.fill(0, (len(x), len(w))))
    y = net.clamp(net.binary("addf", y, net.constant(bias)), *clamp)
    sums = [products(lambda x, w: x @ w.T, x, grid, w, scales, zeros)]
    if out is None:
        wide = wide_grid(magnitude(sums, f32(bias), clamp))
        return net.program(y, rescale(sums, wide, f32(bias), clamp), np.int32)
    want = checked_rescale(sums, out, f32(bias), clamp)
    assert len(np.unique(want)) > 1
    return net.program(net.quantize(y, out, unsigned), want + 128 * unsigned)


def test_dense_layers():
    rng = np.random.default_rng(1)
    x, w = codes((9, 37)), codes((11, 37), 1)
    scales, bias = rng.uniform(1e-3, 1e-2, 11), rng.normal(size=11)
    common = x, Grid(0.02, -77), w, scales, bias
    check(
        {
            "symmetric": dense_layer(x, Grid(0.02), w, scales, bias, Grid(0.1)),
            "affine input": dense_layer(*common, Grid(0.1, 9)),
            "affine weight": dense_layer(*common, Grid(0.3, 9), zeros=codes(11, 2)),
            "u8": dense_layer(*common, Grid(0.1, -100), unsigned=True),
            "ReLU": dense_layer(*common, Grid(0.05, -20), clamp=(0, np.inf)),
            "ReLU6": dense_layer(*common, Grid(0.07, -20), clamp=(0, 6)),
            "ties": dense_layer(x // 16, Grid(0.5), w // 32, 1, 0, Grid(1)),
            "i32 result": dense_layer(*common, None),
            "clamped i32 result": dense_layer(*common, None, clamp=(-1, 3)),
        }
    )


def test_extreme_scales_and_biases():
    x, w = codes((9, 8)), codes((4, 8), 1)
    small = x // 100, Grid(1), w // 100
    check(
        {
            "a bias beyond i32": dense_layer(x, Grid(0.5), w, 7.8e-10, [5, -5, 0, 1], Grid(0.05)),
            "a bias far beyond": dense_layer(
                x, Grid(1e-20, 5), w, 1e-20, [1e30, -3e29, 1e-9, 0], Grid(1e28, 3)
            ),
            "a bias that saturates": dense_layer(
                x, Grid(0.1), w, 0.01, [3e38, -3e38, 1e9, 0], Grid(0.5)
            ),
            "a bias beyond i32, in i32": dense_layer(x, Grid(0.5), w, 7.8e-10, [5, 0, 0, 1], None),
            "a pruned channel": dense_layer(
                x, Grid(0.5), 0 * w, 1, [0.3, -0.2, 0.11, 0], Grid(0.005)
            ),
            "subnormal scales": dense_layer(x, Grid(1e-42, -9), w, 0.5, 1e-39, Grid(1e-40)),
            "a tiny multiplier": dense_layer(x, Grid(1e-30), w, [1e-30, 1, 1e27, 1e28], 0, Grid(1)),
            "a huge multiplier": dense_layer(*small, [3, 1e9, 1e12, 1e30], 0, Grid(1, 7)),
            "a huge multiplier and bias": dense_layer(*small, 1e20, 0.3e20, Grid(1e-10)),
            "huge scales": dense_layer(x, Grid(1e18), w, 1e16, 1e37, Grid(3e36)),
        }
    )


def test_long_sums():
    """Rows at either end of their codes give the worst case."""

    def layer(depth, zero):
        x, w = codes((4, depth)), codes((3, depth), 1)
        x[0], x[1], w[0], w[1] = -128, 127, -128, 127
        out = Grid(depth * (128 + abs(zero)) ** 2 / 120)
        return dense_layer(x, Grid(1, zero), w, 1, [1e9, -2e9, 0], out, zeros=zero)

    check(
        {
            "the longest that keeps every bit": layer(2**16, 0),
            "the longest in 32 bits": layer(2**17 - 1, 0),
            "beyond 32 bits": layer(2**17, 0),
            "beyond 32 bits by its zero points": layer(40_001, 127),
        }
    )


def conv_layer(pool):
    """A padded convolution with its bias as the initial value, a ReLU, and a padded max pool."""
    grid, out = Grid(0.03, -90), Grid(0.05, -60)
    x, w = codes((2, 3, 6, 6)), codes((5, 3, 3, 3), 1)
    scales, zeros, bias = np.linspace(1e-3, 4e-3, 5), codes(5, 2) // 4, f32(np.linspace(-2, 1, 5))
    net = Network()
    init = net.binary("addf", net.fill(0, (2, 5, 6, 6)), net.constant(bias[:, None, None]))
    operands = [net.pad(net.input(x, grid), 0), net.weight(w, scales, zeros)]
    y = net.named(f"conv_2d_nchw_fchw {window(2)}", operands, init)
    edges = ((0, 0), (0, 0), (1, 1), (1, 1))
    sums = products(convolve, np.pad(x, edges, constant_values=grid.zero), grid, w, scales, zeros)
    want = checked_rescale([sums], out, bias[:, None, None], (0, np.inf))
    if pool:
        operands = [net.pad(y, -np.inf), net.empty((2, 2))]
        y = net.named(f"pooling_nchw_max {window(2, 2)}", operands, net.fill(-np.inf, (2, 5, 4, 4)))
        want = np.pad(want, edges, constant_values=-128).reshape(2, 5, 4, 2, 4, 2).max((3, 5))
    return net.program(net.quantize(net.clamp(y, 0, np.inf), out), want)


def average_pool():
    grid, out, x = Grid(0.11, 31), Grid(0.06, -3), codes((2, 3, 7, 7))
    net = Network()
    operands = [net.pad(net.input(x, grid), 0), net.empty((3, 3))]
    y = net.named(f"pooling_nchw_sum {window(2, 3)}", operands, net.fill(0, (2, 3, 3, 3)))
    y = net.binary("divf", y, net.constant(9))
    padded = np.pad(x - grid.zero, ((0, 0), (0, 0), (1, 1), (1, 1)))
    sums = padded.reshape(2, 3, 3, 3, 3, 3).sum((3, 5))
    want = checked_rescale([summed(sums, grid.scale * (1 / 9), 9 * 159)], out)
    return net.program(net.quantize(y, out), want)


def activations_product():
    a, b, out = Grid(0.02, 100), Grid(0.03, -128), Grid(1.5, 20)
    x, y = codes((2, 5, 19)), codes((2, 19, 7), 1)
    net = Network()
    z = net.named("batch_matmul", [net.input(x, a), net.input(y, b)], net.fill(0, (2, 5, 7)))
    sums = summed((x - a.zero) @ (y - b.zero), a.scale * b.scale, 19 * 228 * 256)
    return net.program(net.quantize(z, out), checked_rescale([sums], out))


def test_convolutions_pools_and_products():
    check(
        {
            "convolution": conv_layer(pool=False),
            "max pool": conv_layer(pool=True),
            "average pool": average_pool(),
            "two activations": activations_product(),
        }
    )


def arithmetic(op, a, b, out, clamp=NO_CLAMP):
    """One operand is broadcast along each axis."""
    x, y = every_code()[:, None], every_code()[None, ::15]
    net = Network()
    z = net.clamp(net.binary(op, net.input(x, a), net.input(y, b)), *clamp)
    first, second = a.addend(x), b.addend(y)
    addends = {
        "addf": [first, second],
        "subf": [first, Addend(second.n, -b.scale, second.bound)],
        "mulf": [Addend(first.n * second.n, a.scale * b.scale, first.bound * second.bound)],
    }[op]
    return net.program(net.quantize(z, out), checked_rescale(addends, out, clamp=clamp))


def unquantized_residual():
    """relu(a + b) has no range, so it is i32 when c is added."""
    grids, out = [Grid(0.02, 5), Grid(0.013, -40), Grid(0.05)], Grid(0.07, -30)
    arrays = [codes(500, seed) for seed in range(3)]
    net = Network()
    a, b, c = map(net.input, arrays, grids)
    y = net.binary("addf", net.clamp(net.binary("addf", a, b), 0, np.inf), c)
    *inner, last = map(Grid.addend, grids, arrays)
    wide = wide_grid(magnitude(inner, clamp=(0, np.inf)))
    first = Addend(rescale(inner, wide, clamp=(0, np.inf)), wide.scale, wide.high)
    return net.program(net.quantize(y, out), checked_rescale([first, last], out))


def channel_affine():
    """A batch normalization that follows no layer."""
    grid, out, x = Grid(0.1, 12), Grid(0.04, -7), every_code()[:, None].repeat(4, 1)
    factor, offset = f32([0.5, -0.3, 0, 1e-3]), f32([0.03, 1, -0.77, 0])
    net = Network()
    y = net.binary("mulf", net.input(x, grid), net.constant(factor))
    y = net.binary("addf", y, net.constant(offset))
    addend = Addend(x - grid.zero, grid.scale * factor, 140)
    return net.program(net.quantize(y, out), checked_rescale([addend], out, offset))


def concatenation():
    a, out, x = Grid(0.02, 5), Grid(0.03, -40), every_code()
    net = Network()
    parts = [net.input(x, a), net.input(x, out), net.constant([0.5, -100])]
    names, types = (", ".join(getattr(each, key) for each in parts) for key in ("name", "type"))
    y = net.define(f"tensor.concat dim(0) {names} : ({types}) -> {{}}", [514])
    y = net.define(
        f"tensor.expand_shape {y.name} [[0, 1]] output_shape [2, 257] : {y.type} into {{}}",
        (2, 257),
    )
    y = net.define(f"linalg.transpose ins({y}) outs({net.empty((257, 2))}) permutation = [1, 0]",
                   (257, 2))  # fmt: skip
    want = np.concatenate([checked_rescale([a.addend(x)], out), x, out.code([0.5, -100])])
    return net.program(net.quantize(y, out), want.reshape(2, 257).T)


def test_adds_products_and_joins():
    a, b = Grid(0.02, 5), Grid(0.013, -128)
    check(
        {
            "add": arithmetic("addf", a, b, Grid(0.033, -50)),
            "add and ReLU": arithmetic("addf", a, b, Grid(0.02, -128), (0, np.inf)),
            "add of unlike scales": arithmetic("addf", Grid(1e-12), Grid(1e3), Grid(700)),
            "subtract": arithmetic("subf", a, b, Grid(0.033, 50)),
            "multiply": arithmetic("mulf", a, b, Grid(0.05, 3)),
            "a residual without a range": unquantized_residual(),
            "scale and shift": channel_affine(),
            "concatenate": concatenation(),
        }
    )


ONE = "%one = arith.constant 1.0 : f32\n"
SIGMOID = f"""{ONE}%n = arith.negf %x : f32
%e = math.exp %n : f32
%d = arith.addf %e, %one : f32
%r = arith.divf %one, %d : f32"""
FUNCTIONS = {
    "tanh": ("%r = math.tanh %x : f32", np.tanh),
    "sigmoid": (SIGMOID, lambda x: 1 / (1 + np.exp(-x))),
    "erf": (
        f"""{ONE}%e = math.erf %x : f32
        %p = arith.addf %e, %one : f32
        %r = arith.mulf %p, %x : f32""",
        lambda x: x * (1 + np.vectorize(math.erf)(x)),
    ),
    "leaky ReLU": (
        """%k = arith.constant 0.125 : f32
        %s = arith.mulf %x, %k : f32
        %r = arith.maximumf %x, %s : f32""",
        lambda x: np.maximum(x, x / 8),
    ),
    # NaN gives the code of 0, and infinities saturate.
    "log": (
        "%r = math.log %x : f32",
        lambda x: np.where(x > 0, np.log(np.maximum(x, 1e-9)), np.where(x == 0, -np.inf, 0)),
    ),
}


def test_lookup_tables():
    grid, out, x = Grid(0.031, -17), Grid(0.0173, -9), every_code()
    programs = {}
    for name, (body, function) in FUNCTIONS.items():
        net = Network()
        y = net.quantize(net.map(body, net.input(x, grid)), out)
        programs[name] = net.program(y, out.code(function(grid.real(x))))
    net = Network()
    source = net.input(x, grid)
    y = net.binary("mulf", source, net.map(SIGMOID, source))
    silu = grid.real(x) * FUNCTIONS["sigmoid"][1](grid.real(x))
    programs["SiLU, in two ops"] = net.program(net.quantize(y, out), out.code(silu))
    programs["SiLU, in i32"] = net.program(y, wide_grid(np.abs(silu).max()).code(silu), np.int32)
    check(programs)


@pytest.mark.parametrize("unsigned", [False, True])
def test_integer_signatures_mean_what_float_ones_do(unsigned):
    net = Network()
    grid = Grid(0.05, -31)
    y = net.dequantize(net.quantize(net.float_input((256,)), grid, unsigned), grid, unsigned)
    text = net.text(net.fake_quantize(net.binary("mulf", y, net.constant(0.7)), Grid(0.04, 6)), y)

    converted = opt(text, CONVERT)
    found = re.findall(r"qopt.scale = (\S+) : f32, qopt.zero_point = (\S+) : i32", converted)
    first, *results = (Grid(float(scale), int(zero)) for scale, zero in found)
    assert [first, *results] == [grid, Grid(0.04, 6), grid]
    reals = np.linspace(-6, 9, 256, dtype=np.float32)
    floats = run(opt(text, "--convert-qopt-to-linalg=integer-only"), reals, results=2)
    integers = run(converted, first.code(reals).astype(np.int8), results=2)
    for got, integer, meaning in zip(floats, integers, results, strict=True):
        assert integer.dtype == np.int8
        np.testing.assert_array_equal(got, np.float32(meaning.real(integer)))


WEIGHTS = [
    CHANNEL,
    Scheme("u8", affine=True, axis=0),
    Scheme("u4", affine=True, axis=0),
    Scheme("i8"),
    Scheme("binary", axis=0),
]


def static_layer(form, scheme):
    """A float signature, and an input whose codes are exact."""
    x = np.float32(codes(form.x) + 100) / 4
    w = form.sample()[1]
    writer = Writer(scheme, "f32")
    stored = _write_weight(writer, form, w, scheme, "f32")
    kind = tensor_type([None] * form.dynamic + list(form.x[form.dynamic :]))
    head = f"""%step = arith.constant dense<0.25> : tensor<f32>
    %zp = arith.constant dense<28> : tensor<i8>
    %x = qopt.fake_quantize %input, %step, %zp as <u8, affine>
        : ({kind}, tensor<f32>, tensor<i8>) -> {kind}"""
    text = form.write(w, head=(f"%input: {kind}", "\n".join([head, *writer.lines])))
    want = np.float32(form.compute(f32(x), f32(stored)))
    return Program(text, [([x], [want])], tolerance=1e-6)


def test_every_form_of_layer():
    schemes = itertools.cycle(WEIGHTS)
    programs = {name: static_layer(form, next(schemes)) for name, form in FORMS.items()}
    passes = ["--convert-qopt-to-linalg=integer-only"]
    check_programs(programs, "reference", threads=1, passes=passes)
