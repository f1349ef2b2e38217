"""The division, f16 conversions and math functions that GPU kernels are given."""

import math
import re

import numpy as np
import pytest

from support import diagnostic, opt, run

F32, F16 = np.float32, np.float16
SPECIAL = F32([0, 1e-45, 3e-45, 1e-39, 2**-126, 0.5, 1, 2, 3, 2**127, 3.4028235e38, np.inf, np.nan])
SPECIAL = np.concatenate([SPECIAL, -SPECIAL])


def elementwise(inputs, outputs):
    """A function of vectors `%x0`, ... with these element types. An output is a body and a type."""
    results = [kind for _, kind in outputs]
    lines = [
        f"func.func @main({', '.join(f'%a{i}: tensor<?x{t}>' for i, t in enumerate(inputs))})",
        f" -> ({', '.join(f'tensor<?x{t}>' for t in results)}) {{",
        "%c0 = arith.constant 0 : index",
        f"%n = tensor.dim %a0, %c0 : tensor<?x{inputs[0]}>",
    ]
    for k, (body, kind) in enumerate(outputs):
        read = [i for i in range(len(inputs)) if f"%x{i}" in body]
        lines += [
            f"%e{k} = tensor.empty(%n) : tensor<?x{kind}>",
            f"%r{k} = linalg.map ins({', '.join(f'%a{i}' for i in read)} :",
            f"{', '.join(f'tensor<?x{inputs[i]}>' for i in read)}) outs(%e{k} : tensor<?x{kind}>)",
            f"({', '.join(f'%x{i}: {inputs[i]}' for i in read)}, %o: {kind}) {{",
            f"%y = {body}\nlinalg.yield %y : {kind}\n}}",
        ]
    names = ", ".join(f"%r{k}" for k in range(len(outputs)))
    return "\n".join([*lines, f"return {names} : {', '.join(f'tensor<?x{t}>' for t in results)}}}"])


def differ(got, want):
    raw = f"u{want.itemsize}"
    return (got.view(raw) != want.view(raw)) & ~(np.isnan(got) & np.isnan(want))


def all_pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


DIVISION = elementwise(["f32", "f32"], [("arith.divf %x0, %x1 : f32", "f32")])


@pytest.fixture(scope="module")
def quotients():
    """Any bits, special values, and quotients at or beside a float or the midpoint of two."""
    rng, count = np.random.default_rng(0), 100_000
    pairs = [rng.integers(2**32, size=(2, count), dtype=np.uint32).view(F32), all_pairs(SPECIAL)]
    # With m * d = n * 2^24 + r for a tiny r, n / d is as near as it gets to m / 2^24.
    hard = [
        ((m * d - r) >> 24, d)
        for d in map(int, rng.integers(2**22, 2**23, 20_000) * 2 + 1)
        for r in (-1, 1)
        for m in [r * pow(d, -1, 2**24) % 2**24 + 2**24]
    ]
    pairs.append(F32(hard).T)
    small = rng.integers(1, 4096, (3, count))
    pairs.append((F32(small[0] * small[1]), F32(small[1])))
    # Subnormal quotients, which can be ties.
    pairs.append((F32(small[0] * 2.0**-149), F32(2 * (small[2] % 8 + 1))))
    x, y = np.concatenate(pairs, axis=1)
    with np.errstate(all="ignore"):
        return x, y, x / y


def with_inexact_division(text, error):
    """Moves the result of the one division in `text` by `error` units in the last place."""
    text, count = re.subn(
        r"(%\w+) = (arith\.divf .*)",
        rf"""%exact = \2
        %bits = arith.bitcast %exact : f32 to i32
        %error = arith.constant {error} : i32
        %moved = arith.addi %bits, %error : i32
        \1 = arith.bitcast %moved : i32 to f32""",
        text,
    )
    assert count == 1
    return text


@pytest.mark.parametrize("error", [-30, -3, -1, 1, 2, 30])
def test_division_is_exact_on_a_device_whose_own_is_not(quotients, error):
    """Vulkan allows 2.5 ULP, but lavapipe divides exactly, so the error is put in here."""
    x, y, want = quotients
    text = with_inexact_division(opt(DIVISION, "--qopt-gpu-legalize=target=vulkan"), error)
    assert not differ(*run(text, x, y, target="reference"), want).any()


def test_the_injected_error_reaches_the_quotient(quotients):
    x, y, want = quotients
    text = with_inexact_division(opt(DIVISION, "--qopt-gpu-legalize=target=vulkan"), 1000)
    assert differ(*run(text, x, y, target="reference"), want).mean() > 0.3


def test_division_on_vulkan(quotients):
    x, y, want = quotients
    assert not differ(*run(DIVISION, x, y, target="vulkan"), want).any()


def test_vulkan_does_not_contract():
    x = np.random.default_rng(0).normal(size=1000).astype(F32)
    x[:2] = np.inf, -0.0
    bodies = [
        "arith.mulf %x0, %x0 : f32\n%z = arith.subf %y, %x1 : f32",
        "arith.addf %x0, %x1 : f32\n%z = arith.subf %y, %x1 : f32",
        "arith.subf %x0, %x0 : f32\n%z = arith.addf %x0, %y : f32",
    ]
    text = elementwise(["f32"] * 2, [(body, "f32") for body in bodies])
    got = run(text.replace("yield %y", "yield %z"), x, x * x, results=3, target="vulkan")
    with np.errstate(all="ignore"):
        for array, want in zip(got, [x * x - x * x, x + x * x - x * x, x + (x - x)], strict=True):
            assert not differ(array, want).any()


def test_every_f16_on_vulkan():
    halves = np.arange(2**16, dtype=np.uint16).view(F16)
    with np.errstate(all="ignore"):
        wide = halves.astype(F32)
        ties = (wide + np.roll(wide, 1)) / 2
        ties[[0x7C00, 0xFC00]] = 65520, -65520
        floats = np.concatenate([ties, np.nextafter(ties, F32(0)), np.nextafter(ties, 2 * ties)])
        x = np.tile(halves, 3)
        y = np.random.default_rng(0).permutation(x)
        wants = [x.astype(F32), floats.astype(F16), x * y, x / y]
    outputs = [
        ("arith.extf %x0 : f16 to f32", "f32"),
        ("arith.truncf %x2 : f32 to f16", "f16"),
        ("arith.mulf %x0, %x1 : f16", "f16"),
        ("arith.divf %x0, %x1 : f16", "f16"),
    ]
    text = elementwise(["f16", "f16", "f32"], outputs)
    for got, want in zip(run(text, x, y, floats, results=4, target="vulkan"), wants, strict=True):
        assert not differ(got, want).any()


def test_arithmetic_on_booleans_on_vulkan():
    x, y = all_pairs(np.array([False, True]))
    outputs = {
        ("arith.addi %x0, %x1 : i1", "i1"): x ^ y,
        ("arith.muli %x0, %x1 : i1", "i1"): x & y,
        ("arith.maxui %x0, %x1 : i1", "i1"): x | y,
        ("arith.maxsi %x0, %x1 : i1", "i1"): x & y,
        ("arith.cmpi slt, %x0, %x1 : i1", "i1"): x > y,
        ("arith.cmpi ult, %x0, %x1 : i1", "i1"): x < y,
        ("arith.sitofp %x0 : i1 to f32", "f32"): -F32(x),
    }
    results = run(elementwise(["i1", "i1"], outputs), x, y, results=len(outputs), target="vulkan")
    np.testing.assert_array_equal(results, list(outputs.values()))


def test_a_loop_that_never_runs_gives_its_initial_value_on_vulkan():
    body = """arith.constant 1 : i32
    %z = scf.for %i = %y to %x0 step %y iter_args(%sum = %x1) -> i32 : i32 {
      %next = arith.addi %sum, %i : i32
      scf.yield %next : i32
    }"""
    text = elementwise(["i32", "i32"], [(body, "i32")]).replace(
        "linalg.yield %y", "linalg.yield %z"
    )
    (got,) = run(text, np.int32([-3, 1, 2, 5]), np.int32([10, 20, 30, 40]), target="vulkan")
    assert got.tolist() == [10, 20, 31, 50]


def _round_half_away(x):
    return np.copysign(np.floor(abs(x) + 0.5), x)


# Each function, its oracle, and the error allowed in ULP. docs/numerics.md gives these bounds.
FUNCTIONS = {
    "ceil": (np.ceil, 0),
    "floor": (np.floor, 0),
    "round": (_round_half_away, 0),
    "roundeven": (np.rint, 0),
    "trunc": (np.trunc, 0),
    "sqrt": (np.sqrt, 4),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 4),
    "sin": (np.sin, 4),
    "cos": (np.cos, 4),
    "tan": (np.tan, 8),
    "exp": (np.exp, 8),
    "expm1": (np.expm1, 8),
    "log": (np.log, 8),
    "log2": (np.log2, 8),
    "log10": (np.log10, 8),
    "log1p": (np.log1p, 8),
    "tanh": (np.tanh, 8),
    "erf": (np.vectorize(math.erf), 8),
    "atan": (np.arctan, 64),
    "asin": (np.arcsin, 8),
    "acos": (np.arccos, 8),
    "sinh": (np.sinh, 8),
    "cosh": (np.cosh, 8),
    "exp2": (np.exp2, 128),
    "cbrt": (np.cbrt, 8),
    "asinh": (np.arcsinh, 8),
    "acosh": (np.arccosh, 8),
    "atanh": (np.arctanh, 8),
}
MATH = elementwise(["f32"], [(f"math.{name} %x0 : f32", "f32") for name in FUNCTIONS])


def ulps(got, exact):
    """The error of each f32. Results below 2^-126 may be flushed."""
    with np.errstate(all="ignore"):
        want = exact.astype(F32)
        error = np.maximum(abs(got - exact) - 2.0**-126, 0) / np.spacing(abs(want))
    return np.where(differ(got, want), np.nan_to_num(error, nan=np.inf, posinf=np.inf), 0)


def test_math_functions_on_vulkan():
    rng = np.random.default_rng(0)
    x = [2 ** rng.uniform(-120, 127, 5000), rng.uniform(0, 1, 3000), rng.uniform(0, 80, 3000)]
    x += [np.arange(2000) * np.pi / 2, np.arange(20) / 2, [0.49999997, 2**23 + 1, np.inf, np.nan]]
    x = np.concatenate(x).astype(F32)
    x = np.concatenate([x, -x])
    results = run(MATH, x, results=len(FUNCTIONS), target="vulkan")
    wrong = {}
    for (name, (oracle, bound)), got in zip(FUNCTIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            exact = oracle(x.astype(np.float64))
        error = ulps(got, exact) if bound else differ(got, exact.astype(F32))
        if error.max() > bound:
            wrong[name] = f"{error.max()} ULP: {got[error.argmax()]} for {x[error.argmax()]}"
    assert not wrong, "\n".join(f"{name}: {text}" for name, text in wrong.items())


def test_powers_on_vulkan():
    values = F32([0, 0.25, 0.5, 1, 1.5, 2, 3, 7, 10, 1e4, np.inf, np.nan])
    x, y = all_pairs(np.concatenate([values, -values]))
    n = np.arange(x.size, dtype=np.int32) % 11 - 5
    outputs = [("math.powf %x0, %x1 : f32", "f32"), ("math.fpowi %x0, %x2 : f32, i32", "f32")]
    results = run(elementwise(["f32", "f32", "i32"], outputs), x, y, n, results=2, target="vulkan")
    for got, exponent in zip(results, (y, n), strict=True):
        with np.errstate(all="ignore"):
            exact = np.power(x.astype(np.float64), exponent)
            bound = 4 + 4 * np.nan_to_num(abs(np.log(abs(exact))), posinf=0)
        assert (ulps(got, exact) <= bound).all()
        assert (np.signbit(got) == np.signbit(exact))[~np.isnan(exact)].all()


@pytest.mark.parametrize("target", ["vulkan", "sm_80", "gfx942"])
def test_a_function_without_an_f64_form_is_refused(target):
    text = elementwise(["f64"], [("math.erf %x0 : f64", "f64")])
    message = diagnostic("qopt-opt", f"--qopt-gpu-pipeline=target={target}", stdin=text)
    assert "'math.erf' op on 'f64' has no lowering to the GPU; compute it in f32" in message
