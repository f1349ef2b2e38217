"""Samples from any iterable give the statistics of the same samples in one file."""

import json

import numpy as np
import pytest

import qopt
from analysis_support import MODELS, Network

NET = Network(batch=8)
X = NET.x
LABELS = np.where(np.arange(len(X)) < 100, NET().argmax(1), NET().argmin(1))


@pytest.fixture(scope="module")
def model():
    return qopt.load(NET.ir().replace(") ->", ' {qopt.name = "x"}) ->', 1).encode())


def statistics(model, data, folder, **options):
    model.calibrate(data, save=folder / "table.json", **options)
    return json.loads((folder / "table.json").read_text())["observers"]


@pytest.fixture(scope="module")
def expected(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    np.save(folder / "x.npy", X)
    first, _ = table = statistics(model, folder / "x.npy", folder)
    assert (first["count"], np.float32(first["max"])) == (X.size, X.max())
    return table


def reuse_buffer():
    buffer = np.empty((7, 37), np.float32)
    for batch in np.split(X, 43):
        buffer[:] = batch
        yield buffer


FORMS = {
    "array": lambda: X,
    "strided": lambda: np.asfortranarray(X, np.float64),
    "mapping": lambda: {"text": "ignored", "x": X},
    "list": lambda: np.array_split(X, 5),
    "tuple": lambda: (X[:100], X[:0], X[100:]),
    "single samples": lambda: iter(X),
    "lists of numbers": X.tolist,
    "batches in lists": lambda: [batch.tolist() for batch in np.array_split(X, 5)],
    "reused buffer": reuse_buffer,
    "pairs": lambda: zip(X, LABELS, strict=True),
    "mappings by order": lambda: ({"pixels": x} for x in np.array_split(X, 3)),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_data(model, expected, form, tmp_path):
    assert statistics(model, FORMS[form](), tmp_path) == expected


@pytest.mark.parametrize(
    "given",
    [
        lambda: (X, LABELS.tolist()),
        lambda: ((X, LABELS), 1),
        lambda: (zip(X, LABELS, strict=True), -1),
        lambda: ([{"y": LABELS[s], "x": X[s]} for s in (slice(9), slice(9, None))], "y"),
    ],
)
def test_forms_of_labels(model, given):
    data, labels = given()
    report = model.analyze(data, labels=labels, size=False, speed=False)
    assert report.details["verdict"]["comparison"]["before"] == pytest.approx(100 / 301, rel=1e-3)


def test_several_inputs_of_varying_length(tmp_path):
    model = qopt.load(MODELS / "distilbert.mlirbc")
    ids = np.arange(14).reshape(2, 7)
    mask = np.array([[1] * 7, [1] * 4 + [0] * 3])
    batches = [{"attention_mask": mask, "input_ids": ids}, (ids[:, :5], mask[:, :5])]
    ones = statistics(model, (ids[:1, :1], mask[:1, :1]), tmp_path)[0]["count"]
    assert statistics(model, batches, tmp_path, mask="attention_mask")[0]["count"] == ones * 20


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (iter(()), None, "no samples"),
        ([X, {"a": X, "b": X}], None, r"batch 1: expected the keys \['x'\]"),
        ([["words"]], None, "expected an array of numbers"),
        ([(X, LABELS[1:])], 1, "as many samples"),
        ([X], 1, "no labels at 1"),
        (None, LABELS, "labels need data"),
    ],
)
def test_bad_data_is_refused(model, data, labels, message):
    with pytest.raises(ValueError, match=message):
        model.analyze(data, labels=labels)


def test_no_temporary_file_is_left(model, tmp_path, monkeypatch):
    def failing():
        yield X
        assert list(tmp_path.iterdir())
        raise KeyError("theirs")

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyError, match="theirs"):
        model.calibrate(failing())
    with pytest.raises(qopt.Error, match=r"expected samples stacked to shape \[\?, 37\]"):
        model.calibrate(X[:, 1:])
    assert list(tmp_path.iterdir()) == []
