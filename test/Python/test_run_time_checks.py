"""Shapes and indices that are wrong at run time fail the call, however the model is run.

One module holds all the cases, each with arguments of its own. A call spoils those of one case.
"""

import re
from dataclasses import dataclass

import numpy as np
import pytest

import qopt
from linalg_ir import function
from qopt.compiled import CompiledModel, ModelError
from support import opt, tool

FAR = 2**40  # No read at this index could go unnoticed.
INDEX = "an index of 'tensor.extract' is out of range"
TABLE = np.arange(5 * 40, dtype=np.float32).reshape(5, 40)
VECTOR = TABLE[1]


@dataclass(frozen=True)
class Case:
    """`signature` and `body` are as for `linalg_ir.function`."""

    signature: str
    body: str
    good: list
    result: np.ndarray
    message: str
    bad: list[list]

    @property
    def arguments(self):
        return self.signature.split(" -> ")[0].split(", ")

    @property
    def returned(self):
        return self.signature.split(" -> ")[1]

    def text(self):
        return function(self.arguments, [self.returned], self.body)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def ids(*values):
    return np.int64(values)


def mapped(result, sizes, body, inputs=()):
    """A parallel generic over i and j. `inputs` has (name, type, indices); they are %x and %y."""
    loops = ["i", "j"][: result.count("x")]
    indices = [index for _, _, index in inputs] + [", ".join(loops)]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({index})>" for index in indices)
    names = ", ".join(f"%{name}" for name, _, _ in inputs)
    types = ", ".join(f"tensor<{kind}>" for _, kind, _ in inputs)
    scalars = [
        f"%{n}: {kind.split('x')[-1]}" for n, (_, kind, _) in zip("xy", inputs, strict=False)
    ]
    counters = "\n".join(f"%{loop} = linalg.index {n} : index" for n, loop in enumerate(loops))
    kinds = ", ".join('"parallel"' for _ in loops)
    return f"""%e = tensor.empty({sizes}) : tensor<{result}>
      %r0 = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          {f"ins({names} : {types})" if inputs else ""} outs(%e : tensor<{result}>) {{
      ^bb0({", ".join([*scalars, "%o: f32"])}):
        {counters}
        {body}
        linalg.yield %u : f32
      }} -> tensor<{result}>"""


def lookup(table, name="a"):
    body = f"""%k = arith.index_cast %x : i64 to index
      %u = tensor.extract %{name}[%k, %j] : tensor<{table}>"""
    return mapped("?x40xf32", "%b0", body, [("b", "?xi64", "i")])


BAD_ROWS = [ids(0, 5), ids(-1), ids(FAR), ids(*[0] * 70, 2**32 + 1)]
SCALAR = "%s = tensor.extract %b[] : tensor<i64>\n%n = arith.index_cast %s : i64 to index\n"
PER_ROW = "<i8, symmetric, axis = 0>"
CODES = np.arange(-100, 100, dtype=np.int8).reshape(5, 40)

CASES = {
    "embedding": Case(
        "5x40xf32, ?xi64 -> ?x40xf32",
        lookup("5x40xf32"),
        [TABLE, ids(4, 0, 4)],
        TABLE[[4, 0, 4]],
        INDEX,
        [[TABLE, rows] for rows in BAD_ROWS],
    ),
    "embedding of unknown size": Case(
        "?x?xf32, ?xi64 -> ?x40xf32",
        lookup("?x?xf32"),
        [TABLE, ids(4, 1)],
        TABLE[[4, 1]],
        INDEX,
        [[TABLE[:4], ids(4)], [TABLE[:, :39], ids(0)], [TABLE[:0], ids(0)]],
    ),
    "no lookups in an empty table": Case(
        "?x?xf32, ?xi64 -> ?x40xf32", lookup("?x?xf32"), [ones(0, 0), ids()], ones(0, 40), "", []
    ),
    "quantized embedding": Case(
        "5x40xi8, ?xi64, 5xf32 -> ?x40xf32",
        f"""%t = qopt.dequantize %a, %d as {PER_ROW}
            : (tensor<5x40xi8>, tensor<5xf32>) -> tensor<5x40xf32>
        {lookup("5x40xf32", "t")}""",
        [CODES, ids(3, 2), VECTOR[:5]],
        (CODES * VECTOR[:5, None])[[3, 2]],
        INDEX,
        [[CODES, rows, VECTOR[:5]] for rows in BAD_ROWS],
    ),
    "an index for each element": Case(
        "?xf32, ?xi64 -> ?xf32",
        mapped(
            "?xf32",
            "%b0",
            "%k = arith.index_cast %x : i64 to index\n%u = tensor.extract %a[%k] : tensor<?xf32>",
            [("b", "?xi64", "i")],
        ),
        [VECTOR, np.arange(37)[::-1]],
        VECTOR[:37][::-1],
        INDEX,
        [[VECTOR[:5], rows] for rows in BAD_ROWS],
    ),
    "an index that is looked up": Case(
        "5x40xf32, ?xi64, ?xi64 -> ?x40xf32",
        mapped(
            "?x40xf32",
            "%b0",
            """%k = arith.index_cast %x : i64 to index
            %l = tensor.extract %d[%k] : tensor<?xi64>
            %m = arith.index_cast %l : i64 to index
            %u = tensor.extract %a[%m, %j] : tensor<5x40xf32>""",
            [("b", "?xi64", "i")],
        ),
        [TABLE, ids(1, 0), ids(2, 4, FAR)],
        TABLE[[4, 2]],
        INDEX,
        [[TABLE, ids(FAR), ids(0)], [TABLE, ids(0), ids(FAR)]],
    ),
    "an index made of a counter": Case(
        "?x40xf32, ?xf32 -> ?x40xf32",
        mapped(
            "?x40xf32",
            "%b0",
            "%k = arith.divui %i, %c2 : index\n%u = tensor.extract %a[%k, %j] : tensor<?x40xf32>",
        ),
        [TABLE, ones(10)],
        TABLE.repeat(2, axis=0),
        INDEX,
        [[TABLE, ones(11)]],
    ),
    "an index that no loop changes": Case(
        "5x40xf32, i64 -> 40xf32",
        SCALAR + mapped("40xf32", "", "%u = tensor.extract %a[%n, %i] : tensor<5x40xf32>"),
        [TABLE, np.int64(2)],
        TABLE[2],
        INDEX,
        [[TABLE, np.int64(5)], [TABLE, np.int64(-FAR)]],
    ),
    "a clamp that is too wide": Case(
        "40xf32, ?xi32 -> ?xf32",
        "%top = arith.constant 40 : i32\n"
        + mapped(
            "?xf32",
            "%b0",
            """%m = arith.minui %x, %top : i32
            %k = arith.index_cast %m : i32 to index
            %u = tensor.extract %a[%k] : tensor<40xf32>""",
            [("b", "?xi32", "i")],
        ),
        [VECTOR, np.int32([39])],
        VECTOR[39:],
        INDEX,
        [[VECTOR, np.int32([99])]],
    ),
    "a lookup that a condition guards": Case(
        "?xf32, ?xi64 -> ?xf32",
        "%none = arith.constant -1.0 : f32\n"
        + mapped(
            "?xf32",
            "%b0",
            """%k = arith.index_cast %x : i64 to index
            %given = arith.cmpi sge, %k, %c0 : index
            %u = scf.if %given -> f32 {
              %v = tensor.extract %a[%k] : tensor<?xf32>
              scf.yield %v : f32
            } else {
              scf.yield %none : f32
            }""",
            [("b", "?xi64", "i")],
        ),
        [VECTOR, ids(-100, 2)],
        np.float32([-1, VECTOR[2]]),
        INDEX,
        [[VECTOR, ids(40)]],
    ),
    "one element": Case(
        "?xf32, i64 -> 1xf32",
        SCALAR
        + """%u = tensor.extract %a[%n] : tensor<?xf32>
        %r0 = tensor.from_elements %u : tensor<1xf32>""",
        [VECTOR, np.int64(39)],
        VECTOR[39:],
        INDEX,
        [[VECTOR, np.int64(40)], [VECTOR, np.int64(FAR)]],
    ),
    "generate": Case(
        "?xf32 -> 4xf32",
        """%r0 = tensor.generate {
        ^bb0(%i: index):
          %u = tensor.extract %a[%i] : tensor<?xf32>
          tensor.yield %u : f32
        } : tensor<4xf32>""",
        [VECTOR],
        VECTOR[:4],
        INDEX,
        [[VECTOR[:3]]],
    ),
    "insert": Case(
        "?xf32, i64 -> ?xf32",
        SCALAR
        + """%u = arith.constant 7.0 : f32
        %r0 = tensor.insert %u into %a[%n] : tensor<?xf32>""",
        [ones(3), np.int64(2)],
        np.float32([1, 1, 7]),
        "an index of 'tensor.insert' is out of range",
        [[ones(3), np.int64(3)], [ones(3), np.int64(-1)]],
    ),
    "gather": Case(
        "5x40xf32, ?x1xi64 -> ?x40xf32",
        """%r0 = tensor.gather %a[%b] gather_dims([0])
            : (tensor<5x40xf32>, tensor<?x1xi64>) -> tensor<?x40xf32>""",
        [TABLE, ids([3], [3])],
        TABLE[[3, 3]],
        "an index of 'tensor.gather' is out of range",
        [[TABLE, rows[:, None]] for rows in BAD_ROWS],
    ),
    "slice": Case(
        "?xf32, i64 -> 4xf32",
        SCALAR + "%r0 = tensor.extract_slice %a[%n] [4] [2] : tensor<?xf32> to tensor<4xf32>",
        [VECTOR, np.int64(33)],
        VECTOR[33::2],
        "the slice of 'tensor.extract_slice' does not fit",
        [[VECTOR, np.int64(34)], [VECTOR, np.int64(-1)]],
    ),
    "insert a slice": Case(
        "?xf32, i64, ?xf32 -> ?xf32",
        SCALAR
        + "%r0 = tensor.insert_slice %d into %a[%n] [%d0] [1] : tensor<?xf32> into tensor<?xf32>",
        [ones(3), np.int64(1), VECTOR[:2]],
        np.float32([1, *VECTOR[:2]]),
        "the slice of 'tensor.insert_slice' does not fit",
        [[ones(3), np.int64(2), ones(2)], [ones(3), np.int64(-1), ones(1)]],
    ),
    "too few scales": Case(
        "?x40xi8, ?xf32 -> ?x40xf32",
        f"""%r0 = qopt.dequantize %a, %b as {PER_ROW}
            : (tensor<?x40xi8>, tensor<?xf32>) -> tensor<?x40xf32>""",
        [CODES, VECTOR[:5]],
        CODES * VECTOR[:5, None],
        "'qopt.dequantize' op got the wrong extent in dimension 0 of its scale",
        [[CODES, ones(4)], [CODES, ones(6)], [CODES, ones(0)]],
    ),
    "too few zero points": Case(
        "5x?xf32, 5x?xf32, 5x?xi8 -> 5x?xf32",
        """%r0 = qopt.fake_quantize %a, %b, %d as <u8, affine, axis = 1, block = 32>
            : (tensor<5x?xf32>, tensor<5x?xf32>, tensor<5x?xi8>) -> tensor<5x?xf32>""",
        [TABLE, ones(5, 2), ones(5, 2, dtype=np.int8)],
        TABLE,
        "wrong extent in dimension 1 of its zero point",
        [[TABLE, ones(5, 2), ones(5, 1, dtype=np.int8)]],
    ),
    "too few scales for a weight": Case(
        "?x40xi8, ?xf32, 40x2xf32 -> ?x2xf32",
        f"""%w = qopt.dequantize %a, %b as {PER_ROW}
            : (tensor<?x40xi8>, tensor<?xf32>) -> tensor<?x40xf32>
        %zero = arith.constant 0.0 : f32
        %e = tensor.splat %zero[%a0] : tensor<?x2xf32>
        %r0 = linalg.matmul ins(%w, %d : tensor<?x40xf32>, tensor<40x2xf32>)
            outs(%e : tensor<?x2xf32>) -> tensor<?x2xf32>""",
        [CODES, ones(5), ones(40, 2)],
        CODES @ ones(40, 2),
        "wrong extent in dimension 0 of its scale",
        [[CODES, ones(1), ones(40, 2)]],
    ),
    "too few packed bytes": Case(
        "?xi8 -> 6xi8",
        """%q = "qopt.unpack"(%a) : (tensor<?xi8>) -> tensor<6xi4>
        %r0 = arith.extui %q : tensor<6xi4> to tensor<6xi8>""",
        [np.int8([0x21, 0x43, 0x65])],
        np.int8([1, 2, 3, 4, 5, 6]),
        "'qopt.unpack' op got the wrong extent in dimension 0 of its input",
        [[ones(2, dtype=np.int8)]],
    ),
    "a result that meets a static operand": Case(
        "?xf32, 8xf32 -> 8xf32",
        "%t = arith.negf %a : tensor<?xf32>\n"
        + mapped(
            "8xf32", "", "%u = arith.addf %x, %y : f32", [("t", "?xf32", "i"), ("b", "8xf32", "i")]
        ),
        [ones(8), VECTOR[:8]],
        VECTOR[:8] - 1,
        "the extents of the operands of 'linalg.generic' disagree",
        [[ones(7), ones(8)], [ones(9), ones(8)]],
    ),
    "matmul": Case(
        "2x?xf32, ?x3xf32, 2x3xf32 -> 2x3xf32",
        """%r0 = linalg.matmul ins(%a, %b : tensor<2x?xf32>, tensor<?x3xf32>)
            outs(%d : tensor<2x3xf32>) -> tensor<2x3xf32>""",
        [ones(2, 9), ones(9, 3), ones(2, 3)],
        10 * ones(2, 3),
        "the extents of the operands of 'linalg.matmul' disagree",
        [[ones(2, 9), ones(8, 3), ones(2, 3)], [ones(2, 8), ones(9, 3), ones(2, 3)]],
    ),
    "a map that counts down": Case(
        "?xf32, ?xf32 -> ?xf32",
        mapped("?xf32", "%b0", "%u = arith.negf %x : f32", [("a", "?xf32", "7 - i")]),
        [VECTOR[:8], ones(8)],
        -VECTOR[:8][::-1],
        "the extents of the operands of 'linalg.generic' disagree",
        [[ones(7), ones(8)], [ones(8), ones(9)]],
    ),
    "a map that wraps around": Case(
        "?xf32, ?xf32 -> ?xf32",
        mapped("?xf32", "%b0", "%u = arith.negf %x : f32", [("a", "?xf32", "i mod 8")]),
        [VECTOR[:8], ones(17)],
        -VECTOR[np.arange(17) % 8],
        "the extents of the operands of 'linalg.generic' disagree",
        [[ones(7), ones(17)]],
    ),
    "reshape": Case(
        "?xf32, 2xi64 -> ?x?xf32",
        "%r0 = tensor.reshape %a(%b) : (tensor<?xf32>, tensor<2xi64>) -> tensor<?x?xf32>",
        [VECTOR, ids(5, 8)],
        VECTOR.reshape(5, 8),
        "an extent of 'tensor.reshape' is negative or too large",
        [[VECTOR, ids(-5, -8)], [VECTOR, ids(2**61 + 5, 8)]],
    ),
    "a cast through an unranked tensor": Case(
        "?xf32 -> 8xf32",
        """%u = tensor.cast %a : tensor<?xf32> to tensor<*xf32>
        %t = tensor.cast %u : tensor<*xf32> to tensor<8xf32>
        %r0 = arith.negf %t : tensor<8xf32>""",
        [VECTOR[:8]],
        -VECTOR[:8],
        "'tensor.cast' requires the extent 8 in dimension 0",
        [[ones(3)], [ones(9)]],
    ),
    "splat": Case(
        "f32, i64 -> ?x4xf32",
        SCALAR
        + """%u = tensor.extract %a[] : tensor<f32>
        %r0 = tensor.splat %u[%n] : tensor<?x4xf32>""",
        [np.float32(1), np.int64(2)],
        ones(2, 4),
        "an extent of 'tensor.splat' is negative or too large",
        [[np.float32(1), np.int64(-1)], [np.float32(1), np.int64(2**60 + 1)]],
    ),
    "pack": Case(
        "?xf32, ?x8xf32 -> ?x8xf32",
        """%r0 = linalg.pack %a inner_dims_pos = [0] inner_tiles = [8] into %b
            : tensor<?xf32> -> tensor<?x8xf32>""",
        [VECTOR, ones(5, 8)],
        VECTOR.reshape(5, 8),
        "'tensor.pad' cannot pad by a negative amount",
        [[VECTOR, ones(4, 8)]],
    ),
    "unpack": Case(
        "?x8xf32, ?xf32 -> ?xf32",
        """%r0 = linalg.unpack %a inner_dims_pos = [0] inner_tiles = [8] into %b
            : tensor<?x8xf32> -> tensor<?xf32>""",
        [VECTOR.reshape(5, 8), ones(38)],
        VECTOR[:38],
        "the slice of 'tensor.extract_slice' does not fit",
        [[ones(4, 8), ones(38)]],
    ),
}


def module():
    functions, parameters, calls = [], [], []
    for n, case in enumerate(CASES.values()):
        functions.append(case.text().replace("@main", f"private @case{n}"))
        names = [f"%in{n}_{k}" for k in range(len(case.arguments))]
        types = [f"tensor<{each}>" for each in case.arguments]
        parameters += [f"{name}: {kind}" for name, kind in zip(names, types, strict=True)]
        calls.append(
            f"%out{n} = call @case{n}({', '.join(names)})"
            f" : ({', '.join(types)}) -> tensor<{case.returned}>"
        )
    results = ", ".join(f"tensor<{case.returned}>" for case in CASES.values())
    names = ", ".join(f"%out{n}" for n in range(len(CASES)))
    head = f"func.func @main({', '.join(parameters)}) -> ({results}) {{"
    return "\n".join([*functions, head, *calls, f"return {names} : {results}", "}"])


def inputs(spoilt=None, arrays=()):
    return [x for name, case in CASES.items() for x in (arrays if name == spoilt else case.good)]


@pytest.mark.parametrize("way", ["host", "reference", "vulkan", "library"])
def test_wrong_shapes_and_indices_fail_the_call(way, tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(module())
    if way == "library":
        tool("qopt-compile", path, "-o", tmp_path / "libmodel.so", "--threads=2")
        model = CompiledModel(tmp_path / "libmodel.so")
    else:
        model = qopt.load(path).compile(target=way)

    wrong = []
    for name, case in CASES.items():
        for number, arrays in enumerate(case.bad):
            try:
                model(*inputs(name, arrays))
                wrong.append(f"{name} {number}: no error")
            except ModelError as error:
                if case.message not in str(error):
                    wrong.append(f"{name} {number}: {error}")
    assert not wrong
    for (name, case), result in zip(CASES.items(), model(*inputs()), strict=True):
        np.testing.assert_array_equal(result, case.result, strict=True, err_msg=name)


CPU_CASES = {
    "a destination of another size": Case(
        "?xf32, ?xf32 -> ?xf32",
        """%t = arith.negf %b : tensor<?xf32>
        %r0 = bufferization.materialize_in_destination %a in %t
            : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>""",
        [VECTOR, ones(40)],
        VECTOR,
        "disagree",
        [[VECTOR, ones(2)]],
    ),
    "a reshape of one value": Case(
        "f32, 1xi64 -> ?xf32",
        "%r0 = tensor.reshape %a(%b) : (tensor<f32>, tensor<1xi64>) -> tensor<?xf32>",
        [np.float32(1), ids(1)],
        ones(1),
        "changes the number of elements",
        [[np.float32(1), ids(9)]],
    ),
}


@pytest.mark.parametrize("name", CPU_CASES)
def test_wrong_shapes_fail_the_call_on_a_cpu(name, tmp_path):
    case = CPU_CASES[name]
    (tmp_path / "model.mlir").write_text(case.text())
    model = qopt.load(tmp_path / "model.mlir").compile()
    np.testing.assert_array_equal(model(*case.good)[0], case.result, strict=True)
    for arrays in case.bad:
        with pytest.raises(ModelError, match=case.message):
            model(*arrays)


def test_an_unranked_reshape_is_refused(tmp_path):
    body = """%u = tensor.cast %a : tensor<?xf32> to tensor<*xf32>
        %r0 = tensor.reshape %u(%b) : (tensor<*xf32>, tensor<1xi64>) -> tensor<8xf32>"""
    (tmp_path / "model.mlir").write_text(function(["?xf32", "1xi64"], ["8xf32"], body))
    with pytest.raises(qopt.Error, match="needs ranked tensors"):
        qopt.load(tmp_path / "model.mlir").compile()


@pytest.mark.parametrize(
    "name", ["embedding", "embedding of unknown size", "an index made of a counter", "gather"]
)
def test_checks_stay_out_of_the_loop_that_reads_the_table(name):
    code = opt(CASES[name].text(), "--qopt-cpu-pipeline=target=x86-64-v3 stop-after=vectorize")
    (kernel,) = (f for f in code.split("func.func") if re.search(r"vector<\d+xf32>", f))
    assert "cf.assert" in code
    assert "cf.assert" not in kernel
    assert "scf.parallel" in code


def test_an_index_that_must_fit_is_not_checked():
    text = CASES["a clamp that is too wide"].text()
    assert INDEX in opt(text, "--qopt-normalize")
    assert INDEX not in opt(text.replace("constant 40", "constant 39"), "--qopt-normalize")
