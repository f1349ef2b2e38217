"""Kinds of fault that other quantizers have shipped, each with results worked out by hand."""

import functools
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

import op_cases as chains
from engines import check
from op_cases import Case, single
from oracle import F32, Scheme
from programs import Program
from support import dense, opt, tensor_type

I8, U8 = Scheme("i8"), Scheme("u8", affine=True)

# Each kind has cases, and each case its leading results.
OP_FAULTS = {
    "ties": [
        (
            single(chains.quantize, I8, x=F32([0.25, 0.75, 1.25, 1.75]), parameters=[F32(0.5)]),
            [[0, 2, 2, 4]],
        ),
        (
            single(
                chains.quantize,
                Scheme("i8", half_away=True),
                x=F32([0.49999997, 0.5, -2.5]),
                parameters=[F32(1)],
            ),
            [[0, 1, -3]],
        ),
    ],
    "truncation on the f16 path": [
        (
            single(
                chains.quantize,
                Scheme("i8", scale=scale),
                "f16",
                x=np.float16([0.05002, -0.05002]),
                parameters=[dtype(np.float16(0.09998))],
            ),
            [[1, -1]],
        )
        for scale, dtype in [("f16", np.float16), ("f32", F32)]
    ],
    "zero point added before rounding": [
        (single(chains.quantize, U8, x=F32([0.5]), parameters=[F32(1), np.uint8(1)]), [[1]])
    ],
    "round trip folded away": [
        (single(chain, I8, x=F32([2.7, 300]), parameters=[F32(1)]), [[3, 127]])
        for chain in (chains.round_trip, chains.fake_quantize)
    ],
    "empty range": [
        (single(chains.every_step, I8, x=F32([0, 0, 0])), [0, 0, 1, [0, 0, 0], [0, 0, 0]]),
        (single(chains.dynamic_round_trip, U8, x=F32([0, 0])), [[0, 0]]),
        (single(chains.dynamic_round_trip, Scheme("binary"), x=F32([0, -0.0])), [[1, 1]]),
    ],
    "range without zero": [
        (single(chains.dynamic_quantize, U8, x=F32([-22, -15])), [[0, 81], F32(22) / F32(255), 255])
    ],
    "reciprocal overflows": [
        (
            single(chains.dynamic_quantize, I8, x=F32([1e-38, 0, -1e-38])),
            [[127, 0, -127], F32(1e-38) / F32(127)],
        )
    ],
    "scale floored at an epsilon": [
        (
            single(
                chains.dynamic_quantize,
                Scheme("i4", scale="bf16"),
                "bf16",
                x=np.array([0.003], ml_dtypes.bfloat16),
            ),
            [[7]],
        )
    ],
    "NaN spoils calibration": [
        (single(chains.find_range, I8, x=F32([np.nan, 1, 2, 3, np.inf])), [1, 3])
    ],
    "wrong channel axis": [
        (
            single(chains.dynamic_quantize, Scheme("i8", axis=0), x=F32([[1, 0.25], [100, 25]])),
            [[[127, 32], [127, 32]]],
        )
    ],
    "odd count of nibbles": [
        (
            single(chains.pack, Scheme("i4"), q=np.int8([[1, 2, 3], [-1, -2, -3]])),
            [[[0x21, 0x03], [0xEF, 0x0D]]],
        )
    ],
    "short last block": [
        (
            single(
                chains.dynamic_quantize, Scheme("i4", axis=0, block=4), x=F32([1, 2, 3, 7, 0.07])
            ),
            [[1, 2, 3, 7, 7], F32([1, 0.01])],
        )
    ],
    "conversion of NaN or a huge value": [
        (
            single(
                chains.quantize,
                U8,
                x=F32([np.nan, np.inf, -np.inf, 3e9, -3e38]),
                parameters=[F32(1), np.uint8(9)],
            ),
            [[9, 255, 0, 255, 0]],
        )
    ],
    "width of the range overflows": [
        (single(chains.dynamic_quantize, U8, x=F32([-(2.0**127), 1.5 * 2.0**127])), [[0, 255]])
    ],
}


def _lengthened(case):
    """The same values in a tensor long enough to reach the vector loops as well as their tails."""
    (call,) = case.calls
    name = next(iter(call))
    tiled = np.tile(call[name], 67)
    return Case(case.chain, case.scheme, tiled.shape, [{**call, name: tiled}], case.data)


def op_results(engine, long=True):
    """For each kind, pairs of what an engine gave and what is right."""
    cases = [case for each in OP_FAULTS.values() for case, _ in each]
    results = iter(check(cases + [_lengthened(case) for case in cases if long], engine))
    return {
        kind: [pair for _, right in each for pair in zip(next(results), right, strict=False)]
        for kind, each in OP_FAULTS.items()
    }


def function(body, x_shape, y_shape):
    """`body` computes %y from %x. Their types are !x and !y, and %zero is a !y."""
    text = f"""func.func @main(%x: !x) -> !y {{
      %zero = arith.constant dense<0.0> : !y
      {body}
      return %y : !y
    }}"""
    return text.replace("!x", tensor_type(x_shape)).replace("!y", tensor_type(y_shape))


def matmul(w, init="%zero", result="%y"):
    return f"""
    %w = arith.constant {dense(F32(w))}
    {result} = linalg.matmul ins(%x, %w : !x, {tensor_type(np.shape(w))}) outs({init} : !y) -> !y"""


def _quantized(body, x, y, tolerance, samples=None, options="activations=static"):
    """Quantizes with `samples`, or else with the input `x`, for which the result must be `y`."""
    x, y = F32(x), F32(y)
    with tempfile.TemporaryDirectory() as folder:
        np.save(data := Path(folder) / "x.npy", x if samples is None else F32(samples))
        flag = f"--qopt-quantize={options} data={data} cache=none"
        text = opt(function(body, x.shape, y.shape), flag, "--mlir-print-local-scope")
    assert "qopt.quantize" in text
    assert "qopt.origin" in text
    return Program(text.strip().removeprefix("module {").removesuffix("}"), [([x], [y])], tolerance)


def _masked_attention():
    body = f"""{matmul(np.eye(3), result="%scores")}
    %mask = arith.constant dense<[[0.0, 0.0, -3.4e38]]> : !y
    %masked = linalg.add ins(%scores, %mask : !y, !y) outs(%zero : !y) -> !y
    %y = linalg.softmax dimension(1) ins(%masked : !y) outs(%zero : !y) -> !y"""
    yield _quantized(body, [[1, 2, 3]], [[0.269, 0.731, 0]], 1e-3)


def _large_bias():
    # The scales are 0.5 and 7.8e-10, in whose units the bias would be 1.3e10.
    body = "%bias = arith.constant dense<5.0> : !y" + matmul([[1e-7], [0]], "%bias")
    yield _quantized(body, [[127.5, 0]], [[5]], 4e-6)


def _largest_products():
    yield _quantized(matmul([[127], [127]]), [[255, 255]], [[64770]], 0)
    # Whole tiles and their tails, in both directions.
    w = np.full((67, 1), 127) * (-1) ** np.arange(13)
    yield _quantized(matmul(w), np.full((7, 67), 255), [255 * 67 * w[0]] * 7, 0)


TRANSPOSED = f"""
    %w = arith.constant {dense(F32([[1, 0.25], [100, 25]]))}
    %t = linalg.transpose ins(%w : !y) outs(%zero : !y) permutation = [1, 0]
    %y = linalg.matmul ins(%x, %t : !x, !y) outs(%zero : !y) -> !y"""


def _transposed_weight():
    # The codes are [127, 32] times 1/127 and 100/127.
    yield _quantized(TRANSPOSED, 127 * np.eye(2), [[127, 12700], [32, 3200]], 1e-6)


def _padded_convolution():
    body = """
    %nothing = arith.constant 0.0 : f32
    %padded = tensor.pad %x low[0, 0, 1] high[0, 0, 1] {
    ^bb0(%n: index, %c: index, %i: index):
      tensor.yield %nothing : f32
    } : !x to tensor<1x1x3xf32>
    %w = arith.constant dense<1.0> : tensor<1x1x3xf32>
    %y = linalg.conv_1d_ncw_fcw ins(%padded, %w : tensor<1x1x3xf32>, tensor<1x1x3xf32>)
        outs(%zero : !y) -> !y"""
    # The scale is 1 and the zero point -128.
    options = "activations=static activation-scheme=i8-affine-tensor"
    yield _quantized(body, [[[1]]], [[[1]]], 1e-6, [[[255]]], options)


def _idle_channel():
    """The weights of the channel stay usable, since it is active in the later input."""
    rng = np.random.default_rng(0)
    w, x, samples = (rng.normal(size=shape) for shape in ((8, 3), (2, 8), (64, 8)))
    samples[:, 0] *= 5
    samples[:, 3] = 0
    for algorithm in ("awq+gptq", "smoothquant+scale_search+bias_correction"):
        options = f"activations=dynamic algorithm={algorithm}"
        yield _quantized(matmul(w), x, x @ w, 0.05, samples, options)


LAYER_FAULTS = {
    "attention mask quantized": _masked_attention,
    "bias overflows i32": _large_bias,
    "partial sums saturate": _largest_products,
    "wrong channel axis": _transposed_weight,
    "padding with 0, not the zero point": _padded_convolution,
    "channel never active in calibration": _idle_channel,
}


@functools.cache
def layer_programs():
    return {
        f"{kind} ({index})": program
        for kind, make in LAYER_FAULTS.items()
        for index, program in enumerate(make())
    }
