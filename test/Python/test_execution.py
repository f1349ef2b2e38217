"""The JIT, a shared library and AArch64 code take, compute and return the same things."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

from emulation import NEON, run_aarch64
from qopt.compiled import CompiledModel, ModelError, TensorSpec
from support import dense, run, tool

RNG = np.random.default_rng(0)

LOOKUP = """
func.func @main(%table: tensor<?xf32> {qopt.name = "table"}, %i: i32) -> (tensor<?xf32>, f32) {
  %c0 = arith.constant 0 : index
  %squares = arith.mulf %table, %table : tensor<?xf32>
  %size = tensor.dim %table, %c0 : tensor<?xf32>
  %index = arith.index_cast %i : i32 to index
  %ok = arith.cmpi ult, %index, %size : index
  cf.assert %ok, "no such entry"
  %entry = tensor.extract %squares[%index] : tensor<?xf32>
  return %squares, %entry : tensor<?xf32>, f32
}
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("libraries"), itertools.count()

    def compile_and_load(model, *flags):
        path = folder / f"libnet-{next(numbers)}.so"
        tool("qopt-compile", "-", "-o", path, *flags, stdin=model)
        return CompiledModel(path)

    return compile_and_load


@pytest.fixture(scope="module")
def lookup(load):
    return load(LOOKUP)


@pytest.fixture(params=["jit", "reference", "library", "baseline library", "aarch64"])
def check(request, load):
    """Asserts a model's results, bit for bit, on one of the ways to run it."""

    def compare(model, inputs, expected):
        results = {
            "jit": lambda: run(model, *inputs, results=len(expected)),
            "reference": lambda: run(model, *inputs, results=len(expected), target="reference"),
            "library": lambda: load(model)(*inputs),
            "baseline library": lambda: load(model, "--target=reference")(*inputs),
            "aarch64": lambda: run_aarch64(model, *inputs, target=NEON),
        }[request.param]()
        for i, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            np.testing.assert_array_equal(result, wanted, strict=True, err_msg=f"result {i}")

    return compare


def test_constants_of_every_kind(check):
    floats = RNG.standard_normal((10, 13), np.float32)
    flags = RNG.random(99) < 0.5
    codes = RNG.integers(-8, 8, 77, np.int8)
    blob = RNG.integers(-(2**15), 2**15, 5, np.int16)
    constants = [
        (dense(floats), floats),
        (dense(floats[0]), floats[0]),
        ("dense<0.25> : tensor<300xf64>", np.full(300, 0.25)),
        (dense(flags, "i1"), flags),
        (f"dense<{codes.tolist()}> : tensor<77xi4>", codes),
        ("dense_resource<blob> : tensor<5xi16>", blob),
    ]
    types = ", ".join(text.rpartition(" : ")[2] for text, _ in constants)
    body = "\n".join(f"%c{i} = arith.constant {text}" for i, (text, _) in enumerate(constants))
    model = f"""
    func.func @main() -> ({types}) {{
      {body}
      return {", ".join(f"%c{i}" for i in range(len(constants)))} : {types}
    }}
    {{-# dialect_resources: {{ builtin: {{ blob: "0x01000000{blob.tobytes().hex()}" }} }} #-}}
    """
    check(model, [], [array for _, array in constants])


def test_results_that_alias_and_slices(check):
    x = RNG.standard_normal((5, 6), np.float32)
    model = """
    func.func private @exp(%x: tensor<?x6xf32>) -> tensor<?x6xf32> {
      %y = arith.negf %x : tensor<?x6xf32>
      return %y : tensor<?x6xf32>
    }
    func.func @main(%x: tensor<?x6xf32>)
        -> (tensor<?x6xf32>, tensor<?x6xf32>, tensor<?x6xf32>, tensor<2x3xf32>) {
      %y = call @exp(%x) : (tensor<?x6xf32>) -> tensor<?x6xf32>
      %s = tensor.extract_slice %y[1, 1] [2, 3] [2, 2] : tensor<?x6xf32> to tensor<2x3xf32>
      return %y, %y, %x, %s : tensor<?x6xf32>, tensor<?x6xf32>, tensor<?x6xf32>, tensor<2x3xf32>
    }
    """
    check(model, [x], [-x, -x, x, -x[1:4:2, 1::2]])


def test_arithmetic_is_rounded_step_by_step(check):
    x = RNG.standard_normal(1000, np.float32)
    x[:4] = [1 + 2**-8, 1 + 3 * 2**-8, np.inf, 1e-40]
    model = """
    func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xbf16>, tensor<?xf16>) {
      %square = arith.mulf %x, %x : tensor<?xf32>
      %sum = arith.addf %square, %x : tensor<?xf32>
      %brain = arith.truncf %x : tensor<?xf32> to tensor<?xbf16>
      %half = arith.truncf %x : tensor<?xf32> to tensor<?xf16>
      return %sum, %brain, %half : tensor<?xf32>, tensor<?xbf16>, tensor<?xf16>
    }
    """
    check(model, [x], [x * x + x, x.astype(ml_dtypes.bfloat16).view("u2"), x.astype("f2")])


def test_benchmark_prints_only_json(tmp_path):
    np.savez(tmp_path / "in.npz", np.ones(5), 2)
    flags = [f"--input={tmp_path}/in.npz", "--benchmark", "--iterations=7"]
    timing = json.loads(tool("qopt-run", "-", *flags, stdin=LOOKUP).stdout)
    assert 0 < timing["min_seconds"] <= timing["median_seconds"] <= timing["max_seconds"]
    assert timing["iterations"] == 7


def test_library_describes_itself(lookup):
    assert lookup.name.startswith("net_")
    assert lookup.inputs == (
        TensorSpec("table", np.dtype("f4"), (None,)),
        TensorSpec("", np.dtype("i4"), ()),
    )
    assert [spec.shape for spec in lookup.results] == [(None,), ()]


def test_results_outlive_later_calls(lookup):
    first = lookup(np.arange(8.0)[::2], 3)[0][1:]
    lookup(np.ones(4), 0)
    lookup.trim()
    assert first.tolist() == [4, 16, 36]


def test_bound_call_sees_its_arrays_change(lookup):
    table = np.ones(3, np.float32)
    call = lookup.bind(table, 1)
    with pytest.raises(RuntimeError, match="make the call first"):
        call.results()
    call()
    table[1] = 5
    call()
    assert call.results()[1] == 25


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ([[1.0], 1], ModelError, "no such entry"),
        ([[1.0]], ValueError, r"expected 2 input\(s\), but got 1"),
        ([[[1.0]], 0], ValueError, "input 0: expected rank 1, but got 2"),
        ([[1], 0], ValueError, "input 0: expected float32 elements, but got int64"),
        ([[1.0], 2**31], ValueError, "input 1: the values do not fit in int32"),
    ],
)
def test_library_survives_a_failure(lookup, inputs, error, message):
    with pytest.raises(error, match=message):
        lookup(*inputs)
    assert lookup([3.0], 0)[1] == 9


def test_failure_on_aarch64():
    with pytest.raises(RuntimeError, match="exit status 1: no such entry"):
        run_aarch64(LOOKUP, np.ones(1, np.float32), np.int32(1))


def test_allocation_that_cannot_succeed(load):
    model = load("""
    func.func @main(%n: index) -> tensor<?xi8> {
      %e = tensor.empty(%n) : tensor<?xi8>
      return %e : tensor<?xi8>
    }
    """)
    with pytest.raises(MemoryError, match="cannot allocate"):
        model(2**60)
    assert model(0)[0].shape == (0,)


def test_calls_from_several_threads(lookup):
    def work(seed):
        rng = np.random.default_rng(seed)
        for _ in range(300):
            table = rng.standard_normal(rng.integers(1, 30000), np.float32)
            np.testing.assert_array_equal(lookup(table, 0)[0], table * table)
            with pytest.raises(ModelError):
                lookup(table, -1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_other_libraries_are_refused():
    with pytest.raises(ValueError, match="was not written by qopt-compile"):
        CompiledModel(np._core._multiarray_umath.__file__)


def test_only_a_threaded_library_needs_openmp(tmp_path):
    model = """
    func.func @main(%x: tensor<?xf32>, %scale: tensor<f32>) -> tensor<?xi8> {
      %q = "qopt.quantize"(%x, %scale) <{scheme = #qopt.scheme<i8, symmetric>}>
          : (tensor<?xf32>, tensor<f32>) -> tensor<?xi8>
      return %q : tensor<?xi8>
    }
    """
    x = np.random.default_rng(1).standard_normal(3_000_001, np.float32)
    expected = np.clip(np.rint(x / np.float32(0.03)), -127, 127).astype(np.int8)
    for flags in [], ["--threads=2"]:
        path = tmp_path / f"lib{len(flags)}.so"
        tool("qopt-compile", "-", "-o", path, *flags, stdin=model)
        assert (b"libomp" in path.read_bytes()) == bool(flags)
        np.testing.assert_array_equal(CompiledModel(path)(x, 0.03)[0], expected, strict=True)
