"""The Python package, against NumPy."""

import dataclasses
import json
import logging
import os
import pickle
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import qopt
from analysis_support import DIGITS, MODELS, WORDS, Network, relative_error, stored_bytes
from doc_pages import tool_environment
from package_support import FEW, python
from report_support import named_network
from support import BIN_DIR, SANITIZED, tool

# The network is too small to gain from quantizing.
pytestmark = pytest.mark.filterwarnings("ignore:quantized layer .* is predicted")

NET = Network()
INT8, INT4 = "i8-symmetric-channel", "i4-affine-channel"
LOOKUP = b"""
func.func @main(%table: tensor<?xf32> {qopt.name = "table"}, %i: i32 {qopt.name = "i"}) -> f32 {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %table, %c0 : tensor<?xf32>
  %index = arith.index_cast %i : i32 to index
  %ok = arith.cmpi ult, %index, %size : index
  cf.assert %ok, "no such entry"
  %entry = tensor.extract %table[%index] : tensor<?xf32>
  return %entry : f32
}
func.func @negate(%x: tensor<2xbf16>) -> tensor<2xbf16> {
  %y = arith.negf %x : tensor<2xbf16>
  return %y : tensor<2xbf16>
}
"""


@pytest.fixture(scope="module")
def model():
    return qopt.load(NET.ir().encode())


@pytest.fixture(scope="module")
def compiled(model):
    return model.compile()


def assert_close(actual, expected):
    assert relative_error(expected, actual) < 1e-6


def test_a_model_describes_itself(model):
    assert model.layers == ("fc0", "fc1")
    assert model.inputs == (qopt.TensorSpec("", np.dtype("f4"), (None, 37)),)
    assert model.results == (qopt.TensorSpec("", np.dtype("f4"), (None, 5)),)


def test_quantizing_leaves_the_original_alone(model):
    before = model.to_bytes()
    quantized = model.quantize(weights=INT4, exclude="fc1")
    assert model.to_bytes() == before
    assert_close(quantized.compile()(NET.x)[0], NET([0], WORDS[INT4]))
    assert_close(model.compile(target="reference")(NET.x)[0], NET())


def test_one_calibration_serves_static_activations(model):
    options = {"activations": "static", "activation_scheme": "i8-affine-tensor", "include": "fc0"}
    quantized = model.calibrate(NET.x).quantize(**options)
    assert b"qopt.observe" not in quantized.to_bytes(text=True)
    assert_close(quantized.compile()(NET.x)[0], NET([0], WORDS[INT8], WORDS["i8-affine-tensor"]))


def test_analysis(model, tmp_path):
    report = model.analyze(NET.x, weights=INT4, metric="relative_error", speed={"threads": 2})
    assert [x.size.bytes for x in report.layers] == [
        stored_bytes(w, WORDS[INT4]) for w in NET.weights
    ]
    scores = [x.sensitivity.score for x in (*report.layers, report)]
    expected = [relative_error(NET(), y) for y in NET.variants(WORDS[INT4])]
    assert scores == pytest.approx(expected, rel=DIGITS)
    assert report.speed.seconds == report.details["total"]["speed"]["seconds"] > 0
    assert report.headline in " ".join(str(report).split())
    assert pickle.loads(pickle.dumps(report)) == report
    report.save(tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text()) == report.details
    with pytest.raises(ValueError, match=r"ends in \.txt"):
        report.save(tmp_path / "r.pdf")


def test_analysis_of_a_quantized_model(model):
    quantized = model.quantize(weights=INT4)
    report = quantized.analyze(NET.x, reference=model, metric="relative_error", speed=False)
    expected = relative_error(NET(), NET([0, 1], WORDS[INT4]))
    assert report.sensitivity.score == pytest.approx(expected, rel=DIGITS)
    assert report.speed is None


def test_a_plan_keeps_its_budget_and_replays(model, tmp_path):
    options = {"max_bytes": 900, "candidates": FEW, "pin": {"fc1": INT8}, "algorithm": "rtn"}
    result = model.auto_quantize(NET.x, **options)
    assert [x.weights for x in result.plan.layers] == [FEW[0], INT8]
    assert result.model.analyze(NET.x, sensitivity=False).size.bytes == result.report.size.bytes
    assert result.report.size.bytes <= 900
    plan = model.plan(NET.x, **options)
    assert plan == result.plan
    plan.save(tmp_path / "plan.json")
    for each in plan, tmp_path / "plan.json":
        assert model.quantize(each).to_bytes() == result.model.to_bytes()

    edited = [dataclasses.replace(x, weights=INT4) for x in plan.layers]
    quantized = model.quantize(dataclasses.replace(plan, layers=edited))
    assert_close(quantized.compile()(NET.x)[0], NET([0, 1], WORDS[INT4]))


def test_labels_belong_to_the_evaluation_data(model):
    labels = NET()[:50].argmax(1)
    labels[:10] = (labels[:10] + 1) % 5
    plan = model.plan(NET.x, eval_data=[(NET.x[:50], labels)], labels=1, candidates=FEW)
    assert plan.report.details["plan"]["metric"]["before"] == pytest.approx(0.8)


def test_labels_may_lie_among_unnamed_inputs(model, tmp_path):
    np.savez(tmp_path / "both.npz", x=NET.x, y=NET().argmax(1))
    plan = model.plan(tmp_path / "both.npz", labels="y", candidates=FEW)
    metric = plan.report.details["plan"]["metric"]
    assert (metric["name"], metric["before"]) == ("accuracy", 1)


def test_comparison(model):
    labels = NET().argmax(1)
    result = model.compare(NET.x, [INT8, INT4], labels=labels, iterations=2, criteria="size")
    expected = [np.mean(NET([0, 1], WORDS[word]).argmax(1) == labels) for word in (INT8, INT4)]
    assert [x.value for x in result.schemes] == pytest.approx(expected)
    assert (result.original.metric, result.original.value) == ("accuracy", 1)
    assert result.best in str(result)


def test_files_and_pickles_hold_the_weights(tmp_path):
    shutil.copy(MODELS / "resnet.mlirbc", tmp_path)
    model = qopt.load(tmp_path / "resnet.mlirbc")
    size = (tmp_path / "resnet.mlirbc").stat().st_size
    (tmp_path / "resnet.mlirbc").write_bytes(bytes(size))
    derived = model.run_pipeline("builtin.module(canonicalize,cse)")
    del model
    derived.save(tmp_path / "copy.mlir")
    copy = pickle.loads(pickle.dumps(qopt.load(tmp_path / "copy.mlir")))
    assert copy.layers == derived.layers
    (actual,) = copy.compile()(**np.load(MODELS / "resnet.inputs.npz"))
    assert relative_error(np.load(MODELS / "resnet.output.npy"), actual) < 1e-5


@pytest.mark.skipif(SANITIZED, reason="ASan holds on to freed memory")
def test_models_share_weights_and_free_them(tmp_path):
    code = """if True:
        import os, qopt
        def megabytes():
            pages = open("/proc/self/statm").read().split()
            return (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE") >> 20
        model = qopt.load("big.mlirbc")
        start = megabytes()
        copies = [model.run_pipeline("cse") for _ in range(4)]
        assert megabytes() - start < 32, "the weights were copied"
        small = model.quantize()
        del model, copies
        assert megabytes() - start < -24, "the float weights were kept"
    """
    weight = np.resize(NET.x, (4096, 4096))
    text = Network(widths=(7, 9)).ir().replace("x7x", "x4096x").replace("9xf32", "4096xf32")
    text = re.sub(
        r"(%w0 = arith.constant) .*", r"\1 dense_resource<w> : tensor<4096x4096xf32>", text
    )
    text = re.sub(r'dense<".*">', "dense<0.0>", text).replace("<7x", "<4096x")
    text += f'{{-# dialect_resources: {{builtin: {{w: "0x04000000{weight.tobytes().hex()}"}}}} #-}}'
    qopt.load(text.encode()).save(tmp_path / "big.mlirbc")
    python("-c", code, cwd=tmp_path)


def test_an_exported_library_gives_the_same_bits(model, compiled, tmp_path):
    model.export(tmp_path / "libnet.so", name="net")
    assert "net_run" in (tmp_path / "libnet.h").read_text()
    np.testing.assert_array_equal(
        qopt.CompiledModel(tmp_path / "libnet.so")(NET.x)[0], compiled(NET.x)[0]
    )


class Foreign:
    """A tensor that speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_calls_copy_nothing(compiled, wrap):
    x = np.zeros_like(NET.x)
    call = compiled.bind(wrap(x))
    assert call._inputs[0].data == x.ctypes.data
    x[:] = NET.x
    call()
    address = call._results[0].data
    (y,) = call.results()
    assert np.from_dlpack(y).ctypes.data == address
    call()
    del call
    assert_close(y, NET())


def test_other_layouts_and_types_are_converted(compiled):
    assert_close(compiled(np.asfortranarray(NET.x, np.float64))[0], NET())
    assert compiled(NET.x[:0])[0].shape == (0, 5)
    x = np.array([1.5, -3], ml_dtypes.bfloat16)
    (y,) = qopt.load(LOOKUP, entry="negate").compile()(x)
    assert y.view(ml_dtypes.bfloat16).tolist() == [-1.5, 3]


def test_failed_calls_raise():
    lookup = qopt.load(LOOKUP).compile()
    with pytest.raises(qopt.ModelError, match="no such entry"):
        lookup([1.0], 1)
    with pytest.raises(ValueError, match=r"input 0: expected shape \[\?\]"):
        lookup([[1.0]], 0)
    with pytest.raises(ValueError, match=r"expected the inputs \['i'\]"):
        lookup([1.0], j=0)
    assert lookup(i=1, table=[5.0, 7.0]) == [7]


def test_threads_share_a_model(model, compiled):
    def work(word):
        return model.quantize(weights=word).compile()(NET.x)[0], compiled(NET.x)[0]

    words = [INT8, INT4] * 2
    with ThreadPoolExecutor(4) as pool:
        for word, (quantized, plain) in zip(words, pool.map(work, words), strict=True):
            assert_close(quantized, NET([0, 1], WORDS[word]))
            assert_close(plain, NET())


def test_a_forked_child_can_work():
    code = """if True:
        import os, qopt, signal
        from analysis_support import Network
        model = qopt.load(Network(widths=(1024, 512)).ir().encode())
        expected = model.quantize(method="mse").to_bytes()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(model.quantize(method="mse").to_bytes() != expected)
        assert os.wait()[1] == 0
    """
    python("-c", code, cwd=os.path.dirname(__file__))


def test_errors_become_exceptions(model, capfd):
    with pytest.raises(qopt.Error, match="max-bytes=9 cannot be met") as caught:
        model.plan(NET.x, max_bytes=9)
    assert pickle.loads(pickle.dumps(caught.value)).diagnostics[-1].severity == "error"
    with pytest.raises(qopt.Error, match="option 'wieghts' of qopt-quantize: there is no such"):
        model.quantize(wieghts=INT4)
    with pytest.raises(qopt.ModelImportError, match="<bytes>:2:1: custom op 'what'"):
        qopt.load(b"\nwhat")
    with pytest.raises(qopt.ModelImportError, match="cannot open"):
        qopt.load("absent.mlir")
    with pytest.raises(qopt.ModelImportError):
        qopt.load(model.to_bytes()[:-100])
    with pytest.raises(qopt.Error, match="cannot write"):
        model.save("absent/model.mlir")
    with pytest.raises(ValueError, match="'threads'"):
        model.compile(threads=-1)
    assert capfd.readouterr() == ("", "")


def test_warnings_and_remarks(model, caplog):
    with pytest.warns(qopt.QOptWarning, match="NaN") as caught:
        model.calibrate(np.where(NET.x > 3, np.nan, NET.x))
    assert caught[0].filename == __file__
    broken = Network()
    broken.weights[1][0, 0] = np.inf
    with caplog.at_level(logging.INFO, "qopt"):
        qopt.load(broken.ir().encode()).quantize()
    assert "'fc1' is left in float" in caplog.text


@pytest.mark.parametrize("name", ["a b", "a,b", "x weights=f16", "it's", 'say "}', "é)"])
def test_names_and_paths_stay_text(name, tmp_path, monkeypatch):
    net, text = named_network([name, "other"])
    monkeypatch.chdir(tmp_path)
    np.save(f"{name}.npy", net.x)
    model = qopt.load(text.encode()).calibrate(f"{name}.npy")
    quantized = model.quantize(include=name)
    report = quantized.analyze(speed=False, sensitivity=False)
    assert [(x.name, x.weights) for x in report.layers] == [(name, INT8), ("other", "f32")]


@pytest.mark.parametrize("name", ['it\'s "x"', "x "])
def test_any_path_can_be_read(model, name, tmp_path):
    folder = tmp_path / name
    folder.mkdir()
    for path in tmp_path / "plain.npy", folder / "x.npy", tmp_path / f"{name}.npy":
        np.save(path, NET.x)
    expected = model.calibrate(tmp_path / "plain.npy").to_bytes()
    for data in folder, str(folder / "x.npy"), tmp_path / f"{name}.npy":
        assert model.calibrate(data, save=folder / "table.json").to_bytes() == expected
    assert model.calibrate(None, load=[folder / "table.json"]).layers == model.layers
    np.save(folder / "x.npy", NET.x[:, :2])
    with pytest.raises(qopt.Error, match=re.escape(str(folder / "x.npy"))):
        model.calibrate(folder)
    assert {path.name for path in folder.iterdir()} == {"x.npy", "table.json"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.quantize(include=[]), ValueError, "'include' is empty"),
        (lambda m: m.plan(NET.x, candidates=iter(())), ValueError, "'candidates' is empty"),
        (lambda m: m.quantize(NET.x), TypeError, "use 'data='"),
        (lambda m: m.analyze(reference=m, sensitivity=False), TypeError, "'reference' needs"),
        (lambda m: m.save("model.onnx"), ValueError, "qopt writes MLIR"),
        (lambda _: qopt.load("model.pt"), qopt.ModelImportError, "qopt.from_torch"),
        (lambda m: m.run_pipeline("builtin.module(cse"), qopt.Error, "unbalanced"),
    ],
)
def test_a_slip_is_not_taken_for_a_default(model, call, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        call(model)


@pytest.mark.parametrize("anchor", ["builtin.module({})", "any({})", "{}"])
def test_a_pipeline_may_have_an_anchor(model, anchor):
    assert b"qopt.dequantize" in model.run_pipeline(anchor.format("qopt-quantize")).to_bytes(
        text=True
    )


def test_the_version_is_that_of_the_tools():
    assert f"qopt {qopt.__version__}" in tool("qopt-opt", "--version").stdout


@pytest.mark.parametrize(
    ("name", "error"), [("\"'", qopt.Error), ("fc0 ", qopt.Error), ("fc0\0", ValueError)]
)
def test_text_that_cannot_be_carried_is_refused(model, name, error):
    with pytest.raises(error, match=r"must not|null character"):
        model.quantize(include=name)


def test_the_result_is_that_of_the_tools(model, tmp_path):
    data = NET.save(tmp_path)
    expected = tool("qopt-opt", tmp_path / "float.mlir", f"--qopt-quantize=algorithm=gptq {data}")
    model.quantize(data=NET.x, algorithm="gptq", cache="none").save(tmp_path / "q.mlirbc")
    assert tool("qopt-opt", tmp_path / "q.mlirbc").stdout == expected.stdout


LOAD = "import qopt; qopt.load(b'')"


def test_a_missing_library_is_explained(tmp_path):
    stderr = python("-c", LOAD, status=1, QOPT_BIN_DIR=str(tmp_path / "bin")).stderr
    assert f"nor '{tmp_path}/lib': install qopt" in stderr


@pytest.mark.parametrize(
    ("needed", "package"), [(b"libMLIR.so.22", "libmlir-22"), (b"libLLVM.so.22", "libllvm22")]
)
def test_missing_llvm_names_its_package(needed, package, tmp_path):
    library = (BIN_DIR.parent / "lib" / "libQOptC.so").read_bytes()
    (tmp_path / "lib.so").write_bytes(library.replace(needed, needed[:-2] + b"00"))
    stderr = python("-c", LOAD, status=1, QOPT_LIBRARY=str(tmp_path / "lib.so")).stderr
    assert f"qopt needs Debian's package {package}" in stderr


@pytest.mark.parametrize("rows", [100, 20_000])
def test_stock_mlir_reads_our_bytecode_from_a_pipe(rows):
    """Its buffer then has only the alignment of the heap, and it refuses weights that ask more."""
    weight = np.random.default_rng(0).standard_normal((rows, 64), np.float32)
    text = f"""
        !x = tensor<1x{rows}xf32>
        !w = tensor<{rows}x64xf32>
        !y = tensor<1x64xf32>
        func.func @main(%x: !x, %sum: !y) -> !y {{
          %w = arith.constant dense<"0x{weight.tobytes().hex()}"> : !w
          %y = linalg.matmul ins(%x, %w : !x, !w) outs(%sum : !y) -> !y
          return %y : !y
        }}"""
    lowered = qopt.load(text.encode()).quantize().run_pipeline("convert-qopt-to-linalg")
    done = subprocess.run(
        ["mlir-opt"], input=lowered.to_bytes(), env=tool_environment(), capture_output=True
    )
    assert done.returncode == 0, done.stderr
    # A blob starts with its alignment. The heap has 64 by chance in one run of four.
    assert set(re.findall(rb': "0x(\w{8})', done.stdout)) == {b"10000000"}
