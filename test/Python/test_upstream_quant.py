"""--convert-quant-to-qopt and --convert-qopt-to-quant, by their values."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from analysis_support import Network
from oracle import Oracle, Scheme
from support import dense, diagnostic, opt, run, tensor_type

FROM, TO = "--convert-quant-to-qopt", "--convert-qopt-to-quant"
SHAPE = (4, 12)


def spell(scales, zero_points):
    if scales.ndim == 0:
        return f"{float(scales):.17e}:{int(zero_points)}"
    return "{" + ", ".join(map(spell, scales, zero_points)) + "}"


@dataclass
class Case:
    """A scheme for the oracle, and the groups of the upstream type that means the same."""

    scheme: Scheme
    groups: str = ""
    shape: tuple = SHAPE
    data: str = "f32"

    def draw(self, rng, shape=SHAPE):
        """Returns parameters and their type. Few bits in a scale make ties likely."""
        scheme = self.scheme
        size = scheme.parameter_shape(shape)
        low, high = scheme.limits
        scales = np.asarray(rng.integers(1, 40, size) / 16, np.float32)
        zero_points = np.asarray(rng.integers(low, high + 1, size) * scheme.affine)
        parameters = spell(scales, zero_points)
        storage = f"{scheme.element}<{low}:{high}>"
        text = f"!quant.uniform<{storage}:{self.data}{self.groups}, {parameters}>"
        return (scales, zero_points), text


CASES = [
    Case(Scheme("i8", range=(-128, 127))),
    Case(Scheme("u8", affine=True), shape=(None, None)),
    Case(Scheme("i8", affine=True, range=(-100, 50), half_away=True)),
    Case(Scheme("i16", affine=True, axis=0), ":0"),
    Case(Scheme("u4", affine=True, axis=1), ":1", shape=(None, None), data="f16"),
    Case(Scheme("i4", axis=1, block=4), ":{0:1, 1:4}"),
    Case(Scheme("u8", affine=True, block=(2, 3)), ":{0:2, 1:3}", data="f16"),
    Case(Scheme("i3", affine=True, block=(4, 6)), ":{1:6}", shape=(None, 12)),
]


def casts(case, quant):
    x, q = tensor_type(case.shape, case.data), tensor_type(case.shape, quant)
    return f"""
    func.func private @decode(%q: {q}) -> {x} {{
      %d = quant.dcast %q : {q} to {x}
      return %d : {x}
    }}
    func.func @main(%x: {x}) -> ({q}, {x}) {{
      %q = quant.qcast %x : {x} to {q}
      %d = call @decode(%q) : ({q}) -> {x}
      return %q, %d : {q}, {x}
    }}"""


def samples(rng, steps, dtype=np.float32):
    """Ties and values between codes, with some that must saturate."""
    x = (steps * rng.integers(-40, 40, SHAPE) / 4).astype(dtype)
    x.flat[[3, 14, 25, 36, 47]] = np.nan, np.inf, -np.inf, 6e4, -6e4
    return x


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.scheme.element + case.groups)
def test_casts_give_the_oracles_bits(case):
    rng = np.random.default_rng(0)
    parameters, quant = case.draw(rng)
    oracle = Oracle(case.scheme, case.data)
    x = samples(rng, case.scheme.spread(parameters[0], SHAPE), oracle.data)
    ours = opt(casts(case, quant), FROM + "=rounding=half_away" * case.scheme.half_away)
    assert "qopt.quantize" in ours
    assert "quant." not in ours

    codes, values = run(ours, x, results=2)
    expected = oracle.quantize(x, parameters)
    assert codes.dtype == expected.dtype
    np.testing.assert_array_equal(codes, expected)
    np.testing.assert_array_equal(values, oracle.dequantize(expected, parameters))


@pytest.mark.parametrize("case", [c for c in CASES if not c.scheme.half_away])
def test_types_survive_the_round_trip(case):
    source = opt(casts(case, case.draw(np.random.default_rng(1))[1]))
    back = opt(opt(source, FROM, TO))
    types = [set(re.findall(r"!quant\.uniform<\w+(?:<.*?>)?.*?>", s)) for s in (source, back)]
    assert len(types[0]) == 1
    assert types[0] == types[1]


@pytest.mark.parametrize(
    ("storage", "low", "high", "zero_point", "data"),
    [
        ("i32", -(2**31), 2**31 - 1, 0, "f32"),
        ("u32", 0, 2**32 - 1, 2**31 + 5, "f32"),
        ("u8", 1, 255, 128, "f32"),
        ("u8", 0, 255, 260, "f16"),
        ("i8", -128, 127, -3, "f64"),
    ],
)
def test_types_without_a_scheme(storage, low, high, zero_point, data):
    dtype = np.dtype(f"float{data[1:]}")
    compute = np.promote_types(dtype, np.float32)
    scales = np.array([0.25, 0.1, 3, 1e-3], compute)
    parameters = spell(scales, np.full(4, zero_point))
    quant = f"!quant.uniform<{storage}<{low}:{high}>:{data}:0, {parameters}>"
    x = samples(np.random.default_rng(2), scales[:, None], dtype)
    ours = opt(casts(Case(None, shape=(4, None), data=data), quant), FROM)

    codes, values = run(ours, x, results=2)
    steps = np.rint(np.nan_to_num(x.astype(compute) / scales[:, None], posinf=1e30, neginf=-1e30))
    expected = np.clip(steps.astype(np.float64) + zero_point, low, high).astype(np.int64)
    np.testing.assert_array_equal(codes, expected)
    decoded = (expected - zero_point).astype(compute) * scales[:, None]
    np.testing.assert_array_equal(values, decoded.astype(dtype))


@pytest.mark.parametrize("half_away", [False, True])
def test_scalars_in_a_loop_body(half_away):
    quant = "!quant.uniform<i8:f32, 0.5:-7>"
    model = f"""func.func @main(%x: tensor<4x12xf32>) -> tensor<4x12xf32> {{
      %y = linalg.map ins(%x : tensor<4x12xf32>) outs(%x : tensor<4x12xf32>) (%a: f32, %b: f32) {{
        %q = quant.qcast %a : f32 to {quant}
        %d = quant.dcast %q : {quant} to f32
        linalg.yield %d : f32
      }}
      return %y : tensor<4x12xf32>
    }}"""
    x = samples(np.random.default_rng(3), 0.5)
    oracle = Oracle(Scheme("i8", affine=True, half_away=half_away))
    expected = oracle.fake_quantize(x, (np.array(0.5), np.array(-7)))
    ours = opt(model, FROM + "=rounding=half_away" * half_away)
    np.testing.assert_array_equal(run(ours, x)[0], expected)


@pytest.mark.parametrize(
    ("case", "bits"),
    [
        (Case(Scheme("i8", axis=1), ":1"), 8),
        (Case(Scheme("u4", affine=True, axis=0, block=32), ":{0:32, 1:1}"), 4),
    ],
)
def test_matmuls_reach_the_integer_kernel(case, bits):
    rng = np.random.default_rng(4)
    shape = (64, 24)
    parameters, quant = case.draw(rng, shape)
    low, high = case.scheme.limits
    codes = rng.integers(low, high + 1, shape).astype(case.scheme.code_type)
    w, q = tensor_type(shape, quant), "tensor<5x64x!quant.uniform<u8:f32, 0.03125:100>>"
    model = f"""func.func @main(%x: tensor<5x64xf32>) -> tensor<5x24xf32> {{
      %codes = arith.constant {dense(codes, f"i{bits}")}
      %stored = quant.scast %codes : tensor<64x24xi{bits}> to {w}
      %w = quant.dcast %stored : {w} to tensor<64x24xf32>
      %q = quant.qcast %x : tensor<5x64xf32> to {q}
      %d = quant.dcast %q : {q} to tensor<5x64xf32>
      %zero = arith.constant dense<0.0> : tensor<5x24xf32>
      %y = linalg.matmul ins(%d, %w : tensor<5x64xf32>, tensor<64x24xf32>)
          outs(%zero : tensor<5x24xf32>) -> tensor<5x24xf32>
      return %y : tensor<5x24xf32>
    }}"""
    ours = opt(model, FROM)
    selected = opt(ours, "--qopt-cpu-pipeline=target=x86-64-v3 stop-after=select")
    (kernel,) = re.findall("qopt_kernel.contract.*", selected)
    assert re.search(r"\(tensor<5x[\dx]+i(8|16)>", kernel)
    assert f"field_bits = {bits}" in kernel

    x = rng.normal(size=(5, 64)).astype(np.float32)
    rounded = Oracle(Scheme("u8", affine=True)).fake_quantize(x, (np.array(1 / 32), np.array(100)))
    weight = Oracle(case.scheme).dequantize(codes, parameters)
    np.testing.assert_allclose(run(ours, x)[0], rounded.astype(np.float64) @ weight, rtol=1e-6)


@pytest.mark.parametrize("weights", ["i8-symmetric-channel", "u3-affine-block8-f16"])
def test_a_quantized_model_goes_there_and_back(tmp_path, weights):
    net = Network((32, 16, 5))
    np.save(tmp_path / "x.npy", net.x)
    options = f"weights={weights} activations=static data={tmp_path}/x.npy"
    ours = opt(net.ir(), f"--qopt-quantize={options}")
    theirs = opt(ours, TO)
    assert "= qopt." not in theirs
    np.testing.assert_array_equal(run(opt(theirs, FROM), net.x)[0], run(ours, net.x)[0])


@pytest.mark.parametrize("storage", ["i8", "i32"])
@pytest.mark.parametrize("groups", ["1, {1.0, 2.0}", "{1:2}, {{1.0, 2.0}}"])
def test_more_channels_than_scales_at_run_time(tmp_path, storage, groups):
    model = casts(Case(None, shape=(None, None)), f"!quant.uniform<{storage}:f32:{groups}>")
    np.save(tmp_path / "x.npy", np.ones((3, 6), np.float32))
    message = diagnostic("qopt-run", "-", f"--input={tmp_path}/x.npy", stdin=opt(model, FROM))
    assert "the model failed" in message


def test_codes_move_through_loops_globals_and_tensor_ops():
    quant = "!quant.uniform<i8:f32, 0.5:3>"
    q, padded = f"tensor<2x{quant}>", f"tensor<3x{quant}>"
    model = f"""ml_program.global private @table(dense_resource<codes> : {q}) : {q}
    func.func @main(%fill: f32) -> tensor<3xf32> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %code = quant.qcast %fill : f32 to {quant}
      %table = ml_program.global_load_const @table : {q}
      %changed = scf.for %i = %c0 to %c1 step %c1 iter_args(%t = %table) -> {q} {{
        %next = tensor.insert %code into %t[%i] : {q}
        scf.yield %next : {q}
      }}
      %wide = tensor.pad %changed low[0] high[1] {{
      ^bb0(%j: index):
        tensor.yield %code : {quant}
      }} : {q} to {padded}
      %d = quant.dcast %wide : {padded} to tensor<3xf32>
      return %d : tensor<3xf32>
    }}
    {{-# dialect_resources: {{ builtin: {{ codes: "0x0100000007FF" }} }} #-}}"""
    assert run(opt(model, FROM), np.float32(1.4))[0].tolist() == [1.5, -2, 1.5]


def test_unknown_rounding():
    assert "got 'up'" in diagnostic("qopt-opt", f"{FROM}=rounding=up", stdin="module {}")
