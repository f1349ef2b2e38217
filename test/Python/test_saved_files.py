"""However a file was saved, each entry point makes of it what it makes of the clean form."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import qopt
from file_forms import BATCH, HIDDEN, IDS, LABELS, MODEL, X, Y, archive, npy, on_windows
from package_support import python
from support import diagnostic, opt, tool

pytestmark = pytest.mark.filterwarnings("ignore:quantized layer .* is predicted to take")

PLAN = {"version": 1, "layers": [{"name": "tête", "weights": "int4_per_channel"}]}
PROFILE = {
    "version": 1,
    "origin": "data_sheet",
    "float_ops_per_second": 1e6,
    "integer_ops_per_second": 2e6,
    "element_ops_per_second": 3e6,
    "divisions_per_second": 4e6,
    "memory_bytes_per_second": 5e6,
}
METRIC = """func.func @energy(%y: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %squares = arith.mulf %y, %y : tensor<4x3xf32>
  return %squares : tensor<4x3xf32>
}
"""


@dataclass(frozen=True)
class Form:
    """A way to save the files of a job. The defaults are the clean form."""

    version: tuple[int, int] = (1, 0)
    order: str = "C"
    floats: str = "<f4"
    integers: str = "<i8"
    compression: int = zipfile.ZIP_STORED
    zip64: bool = False
    keys: tuple[str, str] = ("features", "token_ids")
    is_reversed: bool = False
    folder: str = "plain"
    encoding: str | None = None
    scheme: str = "int4_per_channel"

    def array(self, values):
        dtype = self.floats if values.dtype.kind == "f" else self.integers
        return npy(values.astype(dtype, order=self.order), self.version)

    def samples(self, count=None):
        arrays = zip(self.keys, (X[:count], IDS[:count]), strict=True)
        members = [(f"{key}.npy", self.array(values)) for key, values in arrays]
        members = dict(members[:: -1 if self.is_reversed else 1])
        return archive(members, self.compression, self.zip64)

    def text(self, text):
        text = text.replace("int4_per_channel", self.scheme)
        return on_windows(text, self.encoding) if self.encoding else text.encode()

    def save(self, parent):
        files = {
            "model.mlir": self.text(MODEL),
            "metric.mlir": self.text(METRIC),
            "plan.json": self.text(json.dumps(PLAN, indent=1, ensure_ascii=False)),
            "profile.json": self.text(json.dumps(PROFILE, indent=1)),
            "data.npz": self.samples(),
            "batch.npz": self.samples(BATCH),
            "labels.npy": self.array(LABELS),
        }
        folder = parent / self.folder
        folder.mkdir(parents=True)
        for name, contents in files.items():
            (folder / name).write_bytes(contents)
        return folder


# Between them, these depart from the clean form in every way.
FORMS = {
    "wide": Form(
        version=(2, 0),
        order="F",
        floats=">f8",
        integers=">i4",
        compression=zipfile.ZIP_DEFLATED,
        is_reversed=True,
        folder="mes données, l'été",
        encoding="utf-8-sig",
        scheme="Int4-Per-Channel",
    ),
    "narrow": Form(
        version=(3, 0),
        floats="<f2",
        integers="<i4",
        zip64=True,
        keys=("arr_0", "arr_1"),
        is_reversed=True,
        folder="-a {b} = 100% (2)",
        encoding="utf-16",
        scheme="I4_AFFINE_CHANNEL",
    ),
}


def options(name, **values):
    return f"--qopt-{name}=" + " ".join(f'{key}="{value}"' for key, value in values.items())


def through_passes(form, at):
    model, data, labels = at / "model.mlir", at / "data.npz", at / "labels.npy"
    opt(model, options("calibrate", data=data, save=at / "table.json"))
    table = (at / "table.json").read_text()
    (observer,) = json.loads(table)["observers"]
    assert (observer["count"], observer["abs_sum"]) == (HIDDEN.size, np.abs(HIDDEN).sum())
    (at / "table.json").write_bytes(form.text(table))
    quantized = opt(
        model,
        f'--qopt-calibrate=load={{"{at}/table.json"}}',
        options("quantize", plan=at / "plan.json", activations="static"),
    )
    report = opt(
        quantized,
        options("analyze-speed", profile=at / "profile.json"),
        options("analyze-sensitivity", data=data, labels=labels, reference=model, cache="none"),
        options("report", format="json"),
        "-o=/dev/null",
    )
    assert json.loads(report)["verdict"]["comparison"]["before"] == pytest.approx(0.7)
    planned = opt(model, options("auto", data=data, labels=labels, candidates=form.scheme))
    return quantized, report, planned


def through_qopt_run(form, at):
    tool("qopt-run", at / "model.mlir", f"--input={at}/batch.npz", f"--output={at}/y.npy")
    np.testing.assert_allclose(np.load(at / "y.npy"), Y[:BATCH], rtol=1e-5)
    done = tool(
        "qopt-run",
        at / "model.mlir",
        f"--compare={form.scheme},Mixed-Precision",
        *(f"--data={at}/data.npz", f"--labels={at}/labels.npy", f"--plan={at}/plan.json"),
        *(f"--metric={at}/metric.mlir", "--iterations=1", "--warmup=0", "--format=json"),
    )
    schemes = json.loads(done.stdout)["schemes"]
    assert schemes[0]["accuracy"]["before"] == pytest.approx(0.7)
    return (at / "y.npy").read_bytes(), [(x["bytes"], x["accuracy"], x["metrics"]) for x in schemes]


def through_qopt_compile(_, at):
    tool("qopt-compile", at / "model.mlir", "--emit=shared", "-o", at / "libmodel.so")
    with np.load(at / "batch.npz") as arrays:
        (y,) = qopt.CompiledModel(at / "libmodel.so")(*(arrays[key] for key in sorted(arrays)))
    np.testing.assert_allclose(y, Y[:BATCH], rtol=1e-5)
    return y.tobytes()


def through_python(form, at):
    """This is also the way through the C API."""
    model = qopt.load(at / "model.mlir")
    from_memory = qopt.load((at / "model.mlir").read_bytes())
    assert model.layers == from_memory.layers == ("tête",)
    quantized = from_memory.quantize(at / "plan.json", data=at / "data.npz", activations="static")
    arrays = X.astype(form.floats, order=form.order), IDS.astype(form.integers, order=form.order)
    speed = {"profile": at / "profile.json"}
    reports = [
        model.analyze(data, labels=labels, weights=form.scheme, speed=speed, cache="none").details
        for data, labels in [
            (str(at / "data.npz"), str(at / "labels.npy")),
            (arrays, LABELS.astype(form.integers)),
        ]
    ]
    assert reports[0] == reports[1]
    assert reports[0]["verdict"]["comparison"]["before"] == pytest.approx(0.7)
    return quantized.to_bytes(), reports[0]


def through_command(form, at):
    command = ["-m", "qopt", "quantize", at / "model.mlir", "--data", at / "data.npz"]
    mode = "Static" if form.encoding else "static"
    python(*command, "--plan", at / "plan.json", "--activations", mode, "-o", at / "out")
    python("-m", "qopt", "run", at / "out", "-i", at / "batch.npz", "-o", at / "y.npy")
    y = np.load(at / "y.npy")
    assert 0 < np.linalg.norm(y - Y[:BATCH]) < 0.2 * np.linalg.norm(y)
    return y.tobytes()


@pytest.mark.parametrize(
    "entry_point",
    [through_passes, through_qopt_run, through_qopt_compile, through_python, through_command],
)
def test_every_form_gives_the_result_of_the_clean_one(entry_point, tmp_path):
    expected = entry_point(Form(), Form().save(tmp_path))
    for name, form in FORMS.items():
        assert entry_point(form, form.save(tmp_path)) == expected, name


@pytest.fixture
def model(tmp_path, monkeypatch):
    """The clean files are in the working folder."""
    monkeypatch.chdir(Form().save(tmp_path))
    return qopt.load("model.mlir")


WRONG_ARRAYS = {
    "pickled Python objects": {"features": X[:BATCH].astype(object), "token_ids": IDS[:BATCH]},
    "but got 9223372036854775808": {
        "features": X[:BATCH],
        "token_ids": np.full((BATCH, 6), 2**63, np.uint64),
    },
    "expected int64 elements, but got float32": {"features": X[:BATCH], "token_ids": X[:BATCH]},
    "no array named 'token_ids'; did you mean 'tokenids'?": {
        "features": X[:BATCH],
        "tokenids": IDS[:BATCH],
    },
    "names no argument; did you mean 'token_ids'?": {
        "Token-IDs": IDS[:BATCH],
        "feature": X[:BATCH],
    },
}


@pytest.mark.parametrize("message", WRONG_ARRAYS)
def test_every_entry_point_refuses_wrong_arrays(model, message):
    np.savez("bad.npz", **WRONG_ARRAYS[message])
    assert message in diagnostic("qopt-opt", "model.mlir", "--qopt-calibrate=data=bad.npz")
    assert message in diagnostic("qopt-run", "model.mlir", "--input=bad.npz")
    assert message in python("-m", "qopt", "run", "model.mlir", "-i", "bad.npz", status=1).stderr
    with pytest.raises(qopt.Error, match=message.replace("?", r"\?")):
        model.calibrate("bad.npz")


def test_a_path_with_a_space_and_no_quotes(model):
    message = diagnostic("qopt-opt", "model.mlir", "--qopt-calibrate=data=my samples.npz")
    assert "a value with spaces needs quotes of its own" in message


def test_integers_do_not_wrap_around(model):
    # As a signed number this would be -100, the label that does not count.
    with pytest.raises(qopt.Error, match=f"but got {2**64 - 100}"):
        model.analyze("data.npz", labels=np.full(len(X), 2**64 - 100, np.uint64))
    with pytest.raises(ValueError, match="do not fit in int64"):
        model.compile()(X[:BATCH], np.full((BATCH, 6), 2**63, np.uint64))


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda m: m.quantize(wieghts="f16"), "weights"),
        (lambda m: m.quantize(activations="dinamic"), "dynamic"),
        (lambda m: m.quantize(weights="i8-asymmetric-channel"), "i8-affine-channel"),
        (lambda m: m.analyze(activations="statik"), "static"),
        (lambda m: m.analyze(depth="wieghts"), "weights"),
        (lambda m: m.analyze("data.npz", metric="acuracy"), "accuracy"),
        (lambda m: m.plan("data.npz", criteria="sped"), "speed"),
        (lambda m: m.plan("data.npz", metric="relative-eror"), "relative_error"),
        (lambda m: m.compare("data.npz", criteria="acuracy"), "accuracy"),
        (lambda m: m.compare("data.npz", activations="statik"), "static"),
        (lambda m: m.compare("data.npz", "ternary+dinamic"), "dynamic"),
        (lambda m: m.calibrate({"features": X, "tokens_ids": IDS}), "token_ids"),
        (lambda m: m.analyze({"features": X, "token_ids": IDS, "ys": LABELS}, labels="y"), "ys"),
        (lambda m: m.compile(target="vulkn"), "vulkan"),
        (lambda m: m.compile(target="refrence"), "reference"),
        (lambda m: m.compile()(feature=X, token_ids=IDS), "features"),
        (lambda m: m.run_pipeline("qopt-quantise"), "qopt-quantize"),
        (lambda m: m.run_pipeline("qopt-quantize{wieghts=f16}"), "weights"),
        (lambda m: m.calibrate("data.npz", lower="canonicalise"), "canonicalize"),
        (lambda m: m.plan("data.npz", max_bytes="50%", candidates=["defualt"]), "default"),
        (lambda m: m.plan("data.npz", max_bytes="50%", candidates=["ternary:dinamic"]), "dynamic"),
        (lambda m: m.analyze({"a": X, "b": IDS, "labels": LABELS}, labels="lables"), "labels"),
    ],
)
def test_a_misspelt_word_gets_the_nearest(model, call, meant):
    with pytest.raises((qopt.Error, ValueError), match=rf"did you mean '{meant}'\?$"):
        call(model)


def test_a_misspelt_word_of_the_command_or_the_ir_gets_the_nearest():
    for command, meant in (
        ("analyze m.mlir --activations dinamic", "dynamic"),
        ("quantize m.mlir --wieghts=ternary -o out", "--weights"),
        ("quantise m.mlir", "quantize"),
    ):
        done = python("-m", "qopt", *command.split(), status=2)
        assert done.stderr.endswith(f"did you mean '{meant}'?\n")
    for scheme, meant in (
        ("per_tensor_afine", "per_tensor_affine"),
        ("i8, affine, axes = 0", "axis"),
        ("i8, symetric", "symmetric"),
        ("i8, affine, rounding = half_awy", "half_away"),
    ):
        text = f"module attributes {{a.b = #qopt.scheme<{scheme}>}} {{}}"
        assert f"did you mean '{meant}'?" in diagnostic("qopt-opt", stdin=text)


@pytest.mark.parametrize(
    ("command", "meant"),
    [
        ("qopt-run --input=batch.npz --target=vulkn", "vulkan"),
        ("qopt-compile -o out --target=CUDA", "cuda"),
        ("qopt-opt --qopt-quantize=wieghts=i8", "weights"),
        ("qopt-opt --cse --qopt-calibrate=dta=data.npz --qopt-quantize", "data"),
        ("qopt-opt --pass-pipeline=builtin.module(cse,qopt-quantize{wieghts=i8})", "weights"),
        ("qopt-opt --pass-pipeline=builtin.module(cse,qopt-quantise)", "qopt-quantize"),
        ("qopt-opt --qopt-cpu-pipeline=targt=host", "target"),
        ("qopt-opt --qopt-gpu-pipeline=stop_after=outline", "stop-after"),
        ("qopt-opt --qopt-cpu-pipeline=stop-after=vectorise", "vectorize"),
        ("qopt-opt --qopt-cpu-pipeline=target=hots", "host"),
        ("qopt-opt --qopt-cpu-pipeline=target=x86_64_v3", "x86-64-v3"),
        ("qopt-opt --qopt-gpu-pipeline=target=sm80", "sm_80"),
        ("qopt-opt --qopt-analyze-speed=target=neoverse_n1", "neoverse-n1"),
        ("qopt-opt --qopt-report=format=jsno", "json"),
        ("qopt-run --input=batch.npz --target=znvr3", "znver3"),
        ("qopt-compile -o out --emit=shard", "shared"),
    ],
)
def test_a_misspelt_target_or_option_gets_the_nearest(model, command, meant):
    assert f"did you mean '{meant}'?" in diagnostic(*command.split(), "model.mlir")


def test_the_cause_of_a_refused_pipeline_is_in_the_exception(model):
    with pytest.raises(qopt.Error, match="unknown option 'targt'; did you mean 'target'"):
        model.run_pipeline("qopt-cpu-pipeline{targt=host}")
    with pytest.raises(qopt.Error, match="expected 1024 threads at most, but got 5000"):
        model.run_pipeline("qopt-cpu-pipeline{threads=5000}")


def test_arrays_by_position_go_with_arrays_by_name(model):
    np.savez("mixed.npz", X, token_ids=IDS)
    assert model.calibrate("mixed.npz").to_bytes() == model.calibrate("data.npz").to_bytes()


def test_files_of_the_wrong_kind(model):
    assert "it is a NumPy file" in diagnostic("qopt-opt", "data.npz")
    error = diagnostic("qopt-run", "model.mlir", "--input=batch.npz", "--output=y.npz")
    assert "each result is written as a .npy file" in error
    assert not Path("y.npz").exists()


def test_keys_that_name_no_argument_need_their_order(model):
    batch = {"b": IDS, "a": X}
    with pytest.raises(qopt.Error, match="give their order with 'inputs'"):
        model.calibrate(batch)
    assert model.calibrate(batch, inputs=["a", "b"]).to_bytes() == (
        model.calibrate("data.npz").to_bytes()
    )


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = Form().save(tmp_path_factory.mktemp("table"))
    qopt.load(MODEL.encode()).calibrate(folder / "data.npz", save=folder / "table.json")
    return (folder / "table.json").read_text()


@pytest.mark.parametrize(
    ("edited", "message"),
    [
        ('"version": 2, "novelty": 0', "it has version 2, and this qopt reads up to 1"),
        ('"version": "1"', "'version' must be the number 1"),
        ('"Version": 1', "unknown key 'Version'; did you mean 'version'?"),
        ('"version": 1, "version": 1', "repeats the key 'version'"),
        ('"version": 1, "novelty": 0', "unknown key 'novelty'; the choices are 'version', "),
        ('"version": 1 // edited', "JSON has no comments"),
        ('"version": [1, ]', "JSON has no comma after the last item"),
        ('"version": NaN', "JSON has only finite numbers"),
        ("'version': 1", "JSON has only double quotes"),
    ],
)
def test_plans_tables_and_profiles_are_refused_alike(model, table, edited, message):
    for flag, text in [
        ("--qopt-quantize=plan", json.dumps(PLAN)),
        ("--qopt-calibrate=load", table),
        ("--qopt-analyze-speed=profile", json.dumps(PROFILE)),
    ]:
        Path("bad.json").write_text(text.replace('"version": 1', edited))
        assert message in diagnostic("qopt-opt", "model.mlir", f"{flag}=bad.json"), flag


def test_misspellings_in_a_table_or_profile(model, table):
    Path("bad.json").write_text(table.replace("moving_min", "moving-min"))
    with pytest.raises(qopt.Error, match="unknown key 'moving-min'; did you mean 'moving_min'"):
        model.run_pipeline("qopt-calibrate{load=bad.json}")
    Path("bad.json").write_text(json.dumps(PROFILE | {"origin": "datasheet"}))
    with pytest.raises(qopt.Error, match="did you mean 'data_sheet'"):
        model.analyze(speed={"profile": "bad.json"})
    Path("good.json").write_text(json.dumps(PROFILE | {"origin": "Data-Sheet"}))
    first, second = (model.analyze(speed={"profile": x}) for x in ("good.json", "profile.json"))
    assert first.details == second.details
