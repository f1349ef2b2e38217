"""Ordinary linalg and tensor IR, compiled for the vector targets, against NumPy."""

import math
import re

import numpy as np
import pytest

from linalg_ir import EXTENTS, function, generic, program
from programs import check_programs, on_vector_engines, share
from support import diagnostic, run

ADD = "%u = arith.addf %x, %y : f32"
COPY = "%u = arith.bitcast %x : {0} to {0}"
# Sums of such multiples are exact in any order.
SUM = {"body": "%u = arith.addf %s, %x : f32", "init": ["1.0"], "step": 2**-10}
MATRIX = "tensor<?x?xf32>"
sliding = np.lib.stride_tricks.sliding_window_view


def _maps():
    yield "rank 0", generic("f32, f32 -> f32", "_, _ -> _", ADD, np.add)
    yield "no element", generic("0x5xf32, 5xf32 -> 0x5xf32", "i j, j -> i j", ADD, np.add)
    yield "broadcast a scalar", generic("?xf32, f32 -> ?xf32", "i, _ -> i", ADD, np.add)
    yield "broadcast a row", generic("?x37xf32, 37xf32 -> ?x37xf32", "i j, j -> i j", ADD, np.add)
    yield (
        "broadcast a unit axis",
        generic("?x?xf32, ?x1xf32 -> ?x?xf32", "i j, i 0 -> i j", ADD, np.add),
    )
    yield "enough for threads", generic("70001xf32, f32 -> 70001xf32", "i, _ -> i", ADD, np.add)
    for t in ("i1", "i8", "f16", "bf16", "f32", "f64"):
        yield (
            f"transpose {t}",
            generic(f"?x?x{t} -> ?x?x{t}", "i j -> j i", COPY.format(t), np.transpose),
        )
    yield (
        "transpose rank 3",
        generic(
            "3x19x35xf32 -> 35x3x19xf32",
            "i j k -> k i j",
            COPY.format("f32"),
            lambda a: a.transpose(2, 0, 1),
        ),
    )
    yield "reverse", generic("37xf32 -> 37xf32", "36-i -> i", COPY.format("f32"), np.flip)
    for step in (2, 3, 5):
        yield (
            f"every {step}",
            generic(
                f"?x{36 * step + 1}xi16 -> ?x37xi16",
                f"i j*{step} -> i j",
                COPY.format("i16"),
                lambda a, step=step: a[:, ::step],
            ),
        )
    yield "diagonal", generic("19x19xf32 -> 19xf32", "i i -> i", COPY.format("f32"), np.diag)
    for t in ("f16", "bf16", "f64"):
        yield (
            f"multiply {t}",
            generic(
                f"?x{t}, ?x{t} -> ?x{t}", "i, i -> i", f"%u = arith.mulf %x, %y : {t}", np.multiply
            ),
        )
    for t, tolerance in {"f16": 1e-3, "bf16": 1e-2, "f32": 1e-6, "f64": 1e-15}.items():
        body = f"""%p = math.erf %x : {t}
            %u = math.exp %p : {t}
            %q = math.sin %x : {t}
            %v = math.tanh %q : {t}"""
        erf = np.vectorize(math.erf, otypes=[float])
        yield (
            f"math in {t}",
            generic(
                f"?x{t} -> ?x{t}, ?x{t}",
                "i -> i, i",
                body,
                lambda a, erf=erf: (np.exp(erf(a)), np.tanh(np.sin(a))),
                tolerance=2 * tolerance,
            ),
        )
    divisions = {
        "divsi": lambda a, b: np.trunc(a / b),
        "remsi": np.fmod,
        "floordivsi": np.floor_divide,
        "ceildivsi": lambda a, b: -(-a // b),
        "remui": lambda a, b: a.view(np.uint32) % b.view(np.uint32),
    }
    for op, compute in divisions.items():
        yield (
            op,
            generic("?xi32, ?xi32 -> ?xi32", "i, i -> i", f"%u = arith.{op} %x, %y : i32", compute),
        )
    yield (
        "integer power",
        generic(
            "?xi32 -> ?xi32",
            "i -> i",
            "%n = arith.constant 3 : i32\n%u = math.ipowi %x, %n : i32",
            lambda a: a**3,
        ),
    )
    yield (
        "compare and select",
        generic(
            "?xi1, ?xf32, ?xf32 -> ?xf32, ?xi1",
            "i, i, i -> i, i",
            "%u = arith.select %x, %y, %z : f32\n%v = arith.cmpf olt, %y, %z : f32",
            lambda a, b, c: (np.where(a, b, c), b < c),
        ),
    )
    yield (
        "indices",
        generic(
            "?x?xf32 -> ?x?xindex",
            "i j -> i j",
            """%i = linalg.index 0 : index
            %j = linalg.index 1 : index
            %u = arith.subi %i, %j : index""",
            lambda a: np.subtract(*np.indices(a.shape)),
        ),
    )
    yield (
        "a branch in the body",
        generic(
            "?xi1, ?xf32 -> ?xf32",
            "i, i -> i",
            """%u = scf.if %x -> f32 {
          %n = arith.negf %y : f32
          scf.yield %n : f32
        } else {
          scf.yield %y : f32
        }""",
            lambda a, b: np.where(a, -b, b),
        ),
    )


def _reductions():
    for kept in ("j k", "i k", "i j", "i", "j", "k", "_"):
        axes = tuple(axis for axis, loop in enumerate("ijk") if loop not in kept)
        for shape in (["?"] * 3, ["3", "19", "35"]):
            result = "".join(f"{n}x" for axis, n in enumerate(shape) if axis not in axes)
            yield (
                f"sum {shape} over {axes}",
                generic(
                    f"{'x'.join(shape)}xf32 -> {result}f32",
                    f"i j k -> {kept}",
                    compute=lambda a, axes=axes: a.sum(axes) + 1,
                    **SUM,
                ),
            )
    yield (
        "sum to a unit axis",
        generic(
            "?x?xf32 -> ?x1xf32", "i j -> i 0", compute=lambda a: a.sum(1, keepdims=True) + 1, **SUM
        ),
    )
    combiners = [
        ("maximumf", "f32", np.maximum, -9.0),
        ("minnumf", "f16", np.minimum, 9.0),
        ("maximumf", "bf16", np.maximum, -9.0),
        ("maxnumf", "f64", np.maximum, -9.0),
        ("addi", "i8", np.add, 1),
        ("muli", "i64", np.multiply, 1),
        ("minsi", "i16", np.minimum, 99),
        ("xori", "i32", np.bitwise_xor, 5),
        ("andi", "i1", np.logical_and, 1),
        ("ori", "i1", np.logical_or, 0),
        ("maxsi", "index", np.maximum, -99),
        ("andi", "index", np.bitwise_and, -1),
        ("subi", "i32", np.subtract, 7),
    ]
    for op, t, ufunc, init in combiners:
        yield (
            f"reduce by {op} {t}",
            generic(
                f"?x?x{t} -> ?x{t}",
                "i j -> i",
                f"%u = arith.{op} %s, %x : {t}",
                lambda a, ufunc=ufunc, init=init: ufunc.reduce(a, 1, initial=init),
                [init],
            ),
        )
    for axis, kept in enumerate("ji"):
        yield (
            f"argmax over {axis}",
            generic(
                "?x?xi32 -> ?xi32, ?xindex",
                f"i j -> {kept}, {kept}",
                f"""%u = arith.maxsi %x, %s : i32
            %more = arith.cmpi sgt, %x, %s : i32
            %i = linalg.index {axis} : index
            %v = arith.select %more, %i, %t : index""",
                lambda a, axis=axis: (a.max(axis), a.argmax(axis)),
                [-100, 0],
                extents=EXTENTS,
            ),
        )
    yield (
        "integer matmul",
        generic(
            "?x19xi32, 19x35xi32 -> ?x35xi32",
            "i k, k j -> i j",
            "%p = arith.muli %x, %y : i32\n%u = arith.addi %s, %p : i32",
            np.matmul,
            [0],
        ),
    )
    yield (
        "f64 matmul",
        generic(
            "?x19xf64, 19x35xf64 -> ?x35xf64",
            "i k, k j -> i j",
            "%p = arith.mulf %x, %y : f64\n%u = arith.addf %s, %p : f64",
            np.matmul,
            [0.0],
            tolerance=1e-14,
        ),
    )
    yield (
        "attention of any extents",
        generic(
            "?x?x?xf32, ?x?x?xf32 -> ?x?x?xf32",
            "b i k, b j k -> b i j",
            "%p = arith.mulf %x, %y : f32\n%u = arith.addf %s, %p : f32",
            lambda a, b: a @ b.transpose(0, 2, 1) + 2,
            [2.0],
            tolerance=1e-6,
            extents=[*EXTENTS, (0, 2, 2), (2, 0, 2), (2, 2, 0)],
        ),
    )
    for layout, x, y, axes in [
        ("nchw", "3x9x39", "3x4x19", (2, 3)),
        ("nhwc", "9x39x19", "4x19x19", (1, 2)),
    ]:
        for op, start in (("max", -9.0), ("sum", 0.0)):

            def pool(a, axes=axes, op=op):
                windows = np.moveaxis(sliding(a, (3, 3), axes), axes, (0, 1))[::2, ::2]
                return np.moveaxis(getattr(windows, op)((-1, -2)), (0, 1), axes)

            out = f"tensor<?x{y}xf32>"
            yield (
                f"{op} pool {layout}",
                program(
                    f"?x{x}xf32 -> ?x{y}xf32",
                    f"""
                %k = arith.constant {start} : f32
                %o = tensor.splat %k[%a0] : {out}
                %w = tensor.empty() : tensor<3x3xf32>
                %r0 = linalg.pooling_{layout}_{op} {{strides = dense<2> : tensor<2xi64>}}
                    ins(%a, %w : tensor<?x{x}xf32>, tensor<3x3xf32>) outs(%o : {out}) -> {out}
                """,
                    pool,
                    1e-6,
                    [(2,), (0,)],
                ),
            )
    for axis in (0, 1):
        yield (
            f"softmax over {axis}",
            program(
                "?x?xf32 -> ?x?xf32",
                f"""
            %e = tensor.empty(%a0, %a1) : {MATRIX}
            %r0 = linalg.softmax dimension({axis}) ins(%a : {MATRIX})
                outs(%e : {MATRIX}) -> {MATRIX}
            """,
                lambda a, axis=axis: np.exp(a) / np.exp(a).sum(axis, keepdims=True),
                2e-6,
            ),
        )


def _gathers():
    for t in ("i1", "i8", "bf16", "f32", "f64"):
        yield (
            f"gather {t}",
            generic(
                f"?xi64, 100x{t} -> ?x{t}",
                "i, 0 -> i",
                f"""%n = math.absi %x : i64
            %i = arith.index_cast %n : i64 to index
            %u = tensor.extract %b[%i] : tensor<100x{t}>""",
                lambda a, b: b[abs(a)],
            ),
        )
    yield (
        "look up rows",
        generic(
            "?xi32, 100x37xf32 -> ?x37xf32",
            "i, 0 j -> i j",
            """%n = math.absi %x : i32
        %i = arith.index_cast %n : i32 to index
        %j = linalg.index 1 : index
        %u = tensor.extract %b[%i, %j] : tensor<100x37xf32>""",
            lambda a, b: b[abs(a)],
        ),
    )


SLICE = "%s = tensor.extract_slice %a[1, 2] [3, 17] [2, 2] : tensor<7x35xf32> to tensor<3x17xf32>\n"
CONCAT = f"%r0 = tensor.concat dim(1) %a, %b : ({MATRIX}, {MATRIX}) -> {MATRIX}"


def _tensor_ops():
    yield (
        "return a slice",
        program("7x35xf32 -> 3x17xf32", SLICE.replace("%s", "%r0"), lambda a: a[1::2, 2::2]),
    )
    yield (
        "read a slice",
        program(
            "7x35xf32 -> 3x17xf32",
            SLICE + "%r0 = arith.negf %s : tensor<3x17xf32>",
            lambda a: -a[1::2, 2::2],
        ),
    )
    yield (
        "flatten a slice",
        program(
            "7x35xf32 -> 51xf32",
            SLICE
            + """
        %f = tensor.collapse_shape %s [[0, 1]] : tensor<3x17xf32> into tensor<51xf32>
        %r0 = arith.negf %f : tensor<51xf32>""",
            lambda a: -a[1::2, 2::2].ravel(),
        ),
    )
    yield (
        "read a column",
        program(
            "?x5xf32 -> ?xf32",
            """
        %s = tensor.extract_slice %a[0, 4] [%a0, 1] [1, 1] : tensor<?x5xf32> to tensor<?xf32>
        %r0 = arith.negf %s : tensor<?xf32>""",
            lambda a: -a[:, 4],
            extents=EXTENTS,
        ),
    )
    yield (
        "insert a slice",
        program(
            "?x35xf32, ?x17xf32 -> ?x35xf32",
            """
        %n = arith.negf %b : tensor<?x17xf32>
        %r0 = tensor.insert_slice %n into %a[0, 18] [%a0, 17] [1, 1]
            : tensor<?x17xf32> into tensor<?x35xf32>""",
            lambda a, b: np.hstack([a[:, :18], -b]),
        ),
    )
    for t, value in {"i1": 1, "bf16": 2.5, "f32": 2.5}.items():
        yield (
            f"pad {t}",
            program(
                f"?x?x{t} -> ?x?x{t}",
                f"""
            %k = arith.constant {value} : {t}
            %r0 = tensor.pad %a low[1, %a0] high[0, 2] {{
            ^bb0(%i: index, %j: index):
              tensor.yield %k : {t}
            }} : tensor<?x?x{t}> to tensor<?x?x{t}>""",
                lambda a, value=value: np.pad(a, [(1, 0), (len(a), 2)], constant_values=value),
            ),
        )
    yield (
        "pad a result by its index",
        program(
            "?xi64 -> ?xi64",
            """
        %d = arith.addi %a, %a : tensor<?xi64>
        %r0 = tensor.pad %d low[3] high[0] {
        ^bb0(%i: index):
          %k = arith.index_cast %i : index to i64
          tensor.yield %k : i64
        } : tensor<?xi64> to tensor<?xi64>""",
            lambda a: np.r_[0:3, 2 * a],
        ),
    )
    yield "concat columns", program("?x?xf32, ?x?xf32 -> ?x?xf32", CONCAT, lambda *x: np.hstack(x))
    yield (
        "concat rows",
        program(
            "?x3xi1, 2x3xi1 -> ?x3xi1",
            """
        %r0 = tensor.concat dim(0) %a, %b, %a
            : (tensor<?x3xi1>, tensor<2x3xi1>, tensor<?x3xi1>) -> tensor<?x3xi1>""",
            lambda a, b: np.vstack([a, b, a]),
        ),
    )
    yield (
        "reshape",
        program(
            "?x?xf32 -> ?x?xf32",
            f"""
        %shape = tensor.from_elements %a1, %a0 : tensor<2xindex>
        %t = tensor.reshape %a(%shape) : ({MATRIX}, tensor<2xindex>) -> {MATRIX}
        %r0 = arith.negf %t : {MATRIX}""",
            lambda a: -a.reshape(a.shape[::-1]),
        ),
    )


def _control_flow():
    v = "tensor<?xf32>"
    negate = f"%n = arith.negf %a : {v}\n"
    both = "?xf32 -> ?xf32, ?xf32"
    many = negate + "%many = arith.cmpi ugt, %a0, %c3 : index\n"
    yield "return an argument", program(both, f"return %a, %a : {v}, {v}", lambda a: (a, a))
    yield "return twice", program(both, negate + f"return %n, %n : {v}, {v}", lambda a: (-a, -a))
    yield (
        "return a constant",
        program(
            "f32 -> 2xf32",
            "%r0 = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>",
            lambda _: [1, 2],
        ),
    )
    yield (
        "return a result and its view",
        program(
            "6xf32 -> 6xf32, 2x3xf32",
            """
        %r0 = arith.negf %a : tensor<6xf32>
        %r1 = tensor.expand_shape %r0 [[0, 1]] output_shape [2, 3]
            : tensor<6xf32> into tensor<2x3xf32>""",
            lambda a: (-a, -a.reshape(2, 3)),
        ),
    )
    yield (
        "a branch may return a result again",
        program(
            both,
            many
            + f"""
        %r = scf.if %many -> {v} {{
          scf.yield %n : {v}
        }} else {{
          %m = arith.addf %a, %a : {v}
          scf.yield %m : {v}
        }}
        return %r, %n : {v}, {v}""",
            lambda a: (-a if len(a) > 3 else 2 * a, -a),
        ),
    )
    yield (
        "a select may return a result again",
        program(
            both,
            many
            + f"""
        %r = arith.select %many, %n, %a : {v}
        return %r, %n : {v}, {v}""",
            lambda a: (-a if len(a) > 3 else a, -a),
        ),
    )
    yield (
        "a loop swaps tensors",
        program(
            both,
            negate
            + f"""
        %r0, %r1 = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %a, %q = %n) -> ({v}, {v}) {{
          %d = arith.addf %p, %p : {v}
          scf.yield %q, %d : {v}, {v}
        }}""",
            lambda a: (-2 * a, 4 * a),
        ),
    )
    yield (
        "a loop fills rows",
        program(
            "?x37xf32 -> ?x37xf32",
            """
        %r0 = scf.for %i = %c0 to %a0 step %c1 iter_args(%p = %a) -> tensor<?x37xf32> {
          %row = tensor.extract_slice %p[%i, 0] [1, 37] [1, 1] : tensor<?x37xf32> to tensor<37xf32>
          %n = arith.negf %row : tensor<37xf32>
          %q = tensor.insert_slice %n into %p[%i, 0] [1, 37] [1, 1]
              : tensor<37xf32> into tensor<?x37xf32>
          scf.yield %q : tensor<?x37xf32>
        }""",
            np.negative,
        ),
    )


CASES = dict([*_maps(), *_reductions(), *_gathers(), *_tensor_ops(), *_control_flow()])


@on_vector_engines
def test_a_share_of_the_programs(engine):
    check_programs({name: CASES[name] for name in share(CASES, engine, 3)}, engine)


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
@on_vector_engines
def test_all_programs(engine, threads):
    check_programs(CASES, engine, threads)


PAD = """
    %k = arith.constant 0.0 : f32
    %s = tensor.pad %b low[{0}, 0] high[0, 0] {{
    ^bb0(%i: index, %j: index):
      tensor.yield %k : f32
    }} : tensor<?x?xf32> to {1}
    %r0 = tensor.cast %s : {1} to tensor<?x?xf32>"""
MISMATCHES = {
    "linalg.generic": f"%r0 = arith.addf %a, %b : {MATRIX}",
    "linalg.matmul": f"""%r0 = linalg.matmul ins(%a, %b : {MATRIX}, {MATRIX})
        outs(%a : {MATRIX}) -> {MATRIX}""",
    "linalg.softmax": f"""%r0 = linalg.softmax dimension(1) ins(%a : {MATRIX})
        outs(%b : {MATRIX}) -> {MATRIX}""",
    "tensor.concat": CONCAT,
    "tensor.concat to a static extent": f"""
        %s = tensor.concat dim(0) %a, %b : ({MATRIX}, {MATRIX}) -> tensor<4x3xf32>
        %r0 = tensor.cast %s : tensor<4x3xf32> to {MATRIX}""",
    "tensor.pad to a static extent": PAD.format("1", "tensor<4x3xf32>"),
    "tensor.pad by a negative amount": "%n = arith.subi %a0, %b0 : index"
    + PAD.format("%n", MATRIX),
    "tensor.cast": f"""%s = tensor.cast %a : {MATRIX} to tensor<5x3xf32>
        %n = arith.negf %s : tensor<5x3xf32>
        %r0 = tensor.cast %n : tensor<5x3xf32> to {MATRIX}""",
    "tensor.extract_slice": f"""%r0 = tensor.extract_slice %a[0, 0] [%b0, %b1] [1, 1]
        : {MATRIX} to {MATRIX}""",
    "tensor.insert_slice": f"""%r0 = tensor.insert_slice %b into %a[0, 0] [%b0, %b1] [1, 1]
        : {MATRIX} into {MATRIX}""",
}


@pytest.mark.parametrize("target", ["host", "reference"])
@pytest.mark.parametrize("op", MISMATCHES)
def test_extents_that_disagree_are_an_error(op, target, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 3), np.float32))
    np.save(tmp_path / "b.npy", np.ones((5, 3), np.float32))
    model = function(["?x?xf32"] * 2, ["?x?xf32"], MISMATCHES[op])
    inputs = [f"--input={tmp_path}/{name}.npy" for name in "ab"]
    error = diagnostic("qopt-run", "-", f"--target={target}", *inputs, stdin=model)
    assert re.search(f"the model failed: .*'{op.split()[0]}'", error)


@pytest.mark.parametrize(
    ("stride", "fitting", "too_far"),
    [
        (1, [(0, 5), (4, 1), (5, 0)], [(1, 5), (-1, 2), (2, -1), (6, 0)]),
        (2, [(0, 3), (5, 0)], [(1, 3), (5, 1), (2, -1)]),
        (-1, [(4, 5)], [(3, 5), (5, 2)]),
    ],
)
def test_a_slice_may_reach_the_end_but_not_pass_it(stride, fitting, too_far):
    model = f"""
    func.func @main(%x: tensor<?xf32>, %first: index, %count: index) -> tensor<?xf32> {{
      %y = tensor.extract_slice %x[%first] [%count] [{stride}] : tensor<?xf32> to tensor<?xf32>
      return %y : tensor<?xf32>
    }}"""
    x = np.arange(5, dtype=np.float32)
    for first, count in fitting:
        np.testing.assert_array_equal(run(model, x, first, count)[0], x[first::stride][:count])
    for first, count in too_far:
        with pytest.raises(AssertionError, match=r"the slice of '.*' does not fit"):
            run(model, x, first, count)


def _sums_of_bytes():
    """Sums that x86 has an instruction for, over rows that fill a register or part of one."""
    terms = {
        "products": (
            "%p = arith.extsi %y : i8 to i32\n%term = arith.muli %wide, %p : i32",
            lambda a, b: a * b,
        ),
        "multiples": (
            "%p = arith.constant -7 : i32\n%term = arith.muli %wide, %p : i32",
            lambda a, b: a * -7,
        ),
        "distances": (
            """%p = arith.extui %y : i8 to i32
            %q = arith.subi %wide, %p : i32
            %term = math.absi %q : i32""",
            lambda a, b: abs(a - b.view(np.uint8)),
        ),
    }
    return {
        f"{width} {name}": generic(
            f"3x{width}xi8, 3x{width}xi8 -> 3xi32",
            "i j, i j -> i",
            f"%wide = arith.extui %x : i8 to i32\n{body}\n%u = arith.addi %s, %term : i32",
            lambda a, b, term=term: term(a.view(np.uint8).astype(int), b).sum(1),
            [0],
        )
        for name, (body, term) in terms.items()
        for width in (8, 12, 16, 32, 64)
    }


@on_vector_engines
def test_sums_of_bytes_take_in_every_lane(engine):
    check_programs(_sums_of_bytes(), engine)
