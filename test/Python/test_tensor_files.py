"""qopt-run reads arrays in every form that NumPy saves them, and refuses damaged ones."""

import re
import resource
import signal
import subprocess
import zipfile

import ml_dtypes
import numpy as np
import pytest

import qopt
from file_forms import archive, npy, with_header, with_shape
from qopt._data import find_inputs
from support import BIN_DIR, diagnostic, run, tool

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 4 - 2
IDS = np.array([[5, -7, 2**31 - 1]], np.int64)
F32, INF = np.float32, np.inf
ANY_3D = "tensor<?x?x?xf32>"


def identity(*types, names=()):
    arguments = [f"%a{i}: {type_}" for i, type_ in enumerate(types)]
    for i, name in enumerate(names):
        arguments[i] += f' {{qopt.name = "{name}"}}'
    values, listed = ", ".join(f"%a{i}" for i in range(len(types))), ", ".join(types)
    return f"func.func @main({', '.join(arguments)}) -> ({listed}) {{ return {values} : {listed} }}"


def call(folder, model, files, num_results):
    flags = []
    for i, data in enumerate(files):
        (folder / f"é {i} 100%").write_bytes(data)
        flags.append(f"--input={folder}/é {i} 100%")
    outputs = [folder / f"out{i}.npy" for i in range(num_results)]
    tool("qopt-run", "-", *flags, *(f"--output={path}" for path in outputs), stdin=model)
    return [np.load(path) for path in outputs]


def refusal(folder, model, data):
    (folder / "x.npy").write_bytes(data)
    message = diagnostic(
        "qopt-run", "-", f"--input={folder}/x.npy", f"--output={folder}/y.npy", stdin=model
    )
    assert [path.name for path in folder.iterdir()] == ["x.npy"]
    assert "x.npy'" in message
    return message


def test_every_form_gives_the_same_values(tmp_path):
    forms = {
        "version 1": npy(X, (1, 0)),
        "version 2": npy(X, (2, 0)),
        "version 3": npy(X, (3, 0)),
        "fortran": npy(np.asfortranarray(X)),
        "big-endian": npy(X.astype(">f4")),
        "float16": npy(X.astype(np.float16)),
        "big-endian fortran float64": npy(np.asfortranarray(X.astype(">f8"))),
        "python 2": with_shape("(2L, 3L, 4L)", X.tobytes()),
        "other writer": with_header(
            '{"shape":(2,3,4,),"descr":"=f4","fortran_order":False}\r\n', X.tobytes()
        ),
        "stored": archive({"x.npy": npy(X)}),
        "deflated fortran": archive({"x.npy": npy(np.asfortranarray(X))}, zipfile.ZIP_DEFLATED),
        "zip64": archive({"x.npy": npy(X)}, zip64=True),
        "macOS": archive({"x.npy": npy(X), "__MACOSX/._x.npy": b"", ".DS_Store": b""}),
    }
    folder = tmp_path / "50% déjà"
    folder.mkdir()
    results = call(folder, identity(*[ANY_3D] * len(forms)), forms.values(), len(forms))
    for form, result in zip(forms, results, strict=True):
        np.testing.assert_array_equal(result, X, strict=True, err_msg=form)


def test_results_are_the_bytes_that_numpy_writes(tmp_path):
    arrays = {
        "tensor<2x3x4xf64>": X.astype(np.float64),
        "tensor<?xf16>": X.ravel().astype(np.float16),
        "tensor<0x3xi16>": np.zeros((0, 3), np.int16),
        "tensor<3xi1>": np.array([True, False, True]),
        "tensor<i32>": np.array(-9, np.int32),
        "f32": np.array(1.5, np.float32),
        "i1": np.array(True),
        "index": np.array(2**40),
    }
    call(tmp_path, identity(*arrays), map(npy, arrays.values()), len(arrays))
    for i, array in enumerate(arrays.values()):
        assert (tmp_path / f"out{i}.npy").read_bytes() == npy(array)


def test_conversions_keep_values():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    brain = X.astype(ml_dtypes.bfloat16)
    fp8 = X.astype(ml_dtypes.float8_e5m2)
    cases = [
        ("tensor<1x3xi32>", IDS, IDS.astype(np.int32)),
        ("tensor<1x3xi64>", IDS.astype(np.int32), IDS),
        ("tensor<2xi8>", np.array([255, 1], np.uint8), np.array([-1, 1], np.int8)),
        ("tensor<2xi16>", np.uint16([50256, 1]), np.int16([50256 - 2**16, 1])),
        ("tensor<2xui16>", np.int16([200, 1]), np.uint16([200, 1])),
        ("tensor<3xf32>", np.array([1e300, np.finfo(float).min, 1e-300]), F32([INF, -INF, 0])),
        ("tensor<3xf16>", F32([65519, 65520, -1e9]), np.float16([65504, INF, -INF])),
        ("tensor<3xi4>", np.array([-8, 7, 15], np.int8), np.array([-8, 7, -1], np.int8)),
        ("tensor<2xi1>", np.array([1, 0]), np.array([True, False])),
        ("tensor<?xf32>", halves, halves.astype(np.float32)),
        ("tensor<2x3x4xf16>", X / 3, (X / 3).astype(np.float16)),
        ("tensor<2x3x4xbf16>", X / 3, (X / 3).astype(ml_dtypes.bfloat16).view(np.uint16)),
        ("tensor<2x3x4xbf16>", brain, brain.view(np.uint16)),
        ("bf16", np.float32(-1.5), np.uint16(0xBFC0)),
        ("f16", np.float32(-1.5), np.float16(-1.5)),
        ("i4", np.int8(-3), np.int8(-3)),
        ("f8E4M3FN", np.uint8(0xB8), np.uint8(0xB8)),
        ("f4E2M1FN", np.uint8(9), np.uint8(9)),
        ("tensor<2xui8>", np.array([255, 1]), np.array([255, 1], np.uint8)),
        ("tensor<2x3x4xf8E5M2>", fp8, fp8.view(np.uint8)),
    ]
    types, inputs, expected = zip(*cases, strict=True)
    results = run(identity(*types), *inputs, results=len(cases))
    for type_, result, wanted in zip(types, results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True, err_msg=type_)


@pytest.mark.parametrize("keys", [("ids", "x"), ("arr_0", "arr_1")])
def test_one_archive_feeds_every_argument(tmp_path, keys):
    arrays = (IDS, X) if keys[0] == "ids" else (X, IDS)
    data = archive({f"{key}.npy": npy(array) for key, array in zip(keys, arrays, strict=True)})
    x, ids = call(tmp_path, identity(ANY_3D, "tensor<1x3xi64>", names=["x", "ids"]), [data], 2)
    np.testing.assert_array_equal(x, X)
    np.testing.assert_array_equal(ids, IDS)


@pytest.mark.parametrize(
    ("element", "value", "message"),
    [
        ("bf16", np.int16(200), "expected bfloat16"),
        ("bf16", np.int64(200), "expected bfloat16"),
        ("bf16", np.uint8(200), "expected bfloat16"),
        ("f8E4M3FN", np.int8(-3), "uint8"),
        ("ui8", np.int8(-3), "from 0 to 255, but got -3|do not fit in uint8"),
        ("ui16", np.int16(-3), "from 0 to 65535, but got -3|do not fit in uint16"),
        ("i8", np.uint16(200), "from -128 to 127, but got 200|do not fit in int8"),
        ("i32", np.uint32(2**31), "but got 2147483648|do not fit in int32"),
    ],
)
def test_integers_that_would_change_are_refused(tmp_path, element, value, message):
    model, array = identity(f"tensor<1x{element}>"), np.array([value])
    assert re.search(message, refusal(tmp_path, model, npy(array)))
    with pytest.raises(ValueError, match=message):
        qopt.load(model.encode()).compile()(array)


@pytest.mark.parametrize(("element", "value"), [("i8", np.uint8(200)), ("i16", np.uint16(50256))])
def test_a_signless_argument_holds_unsigned_values(element, value):
    model = f"""func.func @main(%x: {element}) -> f32 {{
      %y = arith.uitofp %x : {element} to f32
      return %y : f32
    }}"""
    assert run(model, value) == [value] == qopt.load(model.encode()).compile()(value)


@pytest.mark.parametrize(
    ("saved", "fed"),
    [
        ("mask arr_0", "arr_0 mask"),
        ("mask arr_0 arr_1", "arr_0 arr_1 mask"),
        ("arr_1 b a", "b arr_1 a"),
        ("arr_2 a arr_0", "arr_0 a arr_2"),
        ("arr_10 arr_2", "arr_2 arr_10"),
        ("b a", "b a"),
    ],
)
def test_arrays_by_position_keep_it_among_named_ones(tmp_path, saved, fed):
    saved, fed = saved.split(), fed.split()
    members = {f"{key}.npy": npy(F32([fed.index(key)])) for key in saved}
    model = identity(*["tensor<1xf32>"] * len(fed))
    results = call(tmp_path, model, [archive(members)], len(fed))
    assert np.concatenate(results).tolist() == list(range(len(fed)))
    (path := tmp_path / "labelled.npz").write_bytes(archive({"y.npy": npy(IDS), **members}))
    assert find_inputs(path, "y", qopt.load(model.encode()).inputs) == fed


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (["mask", "ids"], "name no argument; call them 'input_ids', 'attention_mask', save them"),
        (["mask", "arr_2"], "'arr_2', but no argument has that position"),
    ],
)
def test_an_order_in_doubt_is_refused(tmp_path, saved, message):
    members = {f"{key}.npy": npy(X) for key in saved}
    model = identity(ANY_3D, ANY_3D, names=["input_ids", "attention_mask"])
    (path := tmp_path / "in.npz").write_bytes(archive(members))
    assert message in diagnostic("qopt-run", "-", f"--input={path}", stdin=model)
    path.write_bytes(archive({"y.npy": npy(IDS), **members}))
    assert find_inputs(path, "y", qopt.load(model.encode()).inputs) is None


def corrupt(data):
    position = data.index(X.tobytes()) + 5
    return data[:position] + b"\xff" + data[position + 1 :]


DAMAGED = {
    "not a NumPy file": b"1.0,2.0,3.0,4.0\n",
    "write it with numpy.save": b"",
    "version 1 to 3, but got 4": b"\x93NUMPY\x04" + npy(X)[7:],
    "ends inside its header": npy(X)[:40],
    "over the limit of 65536": b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
    "expected 96 bytes of data for float32 of shape [2, 3, 4], but the file holds 95": npy(X)[:-1],
    "the file holds 320": npy(X) * 2,
    "pickled Python objects": npy(np.array([X, None], object)),
    "structured arrays": npy(np.zeros(2, "f4,i4")),
    "element type is '<c8'": npy(X.astype(np.complex64)),
    "expected 'descr', 'fortran_order' and 'shape'": with_header("{'descr': '<f4'}"),
    "expected an extent": with_shape("(-1, 3)"),
    "rank is over the limit of 64": with_shape((1,) * 65),
    "over the limit of 4398046511104 bytes": with_shape((2**62, 2**62, 0)),
    "cannot read the archive": archive({"x.npy": npy(X)})[:-30],
    "crc error": corrupt(archive({"x.npy": npy(X)})),
    "holds no .npy arrays": archive({"data.pkl": b"."}),
    "two arrays named 'x'": archive({"x.npy": npy(X), "y.npy": npy(X)}).replace(b"y.npy", b"x.npy"),
    "expected 1 array(s)": archive({"a.npy": npy(X), "b.npy": npy(X)}),
    "expected shape [?, ?, ?], but got [24]": npy(X.ravel()),
    "expected float32 elements, but got int32": npy(X.astype(np.int32)),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damaged_file(tmp_path, message):
    assert message in refusal(tmp_path, identity(ANY_3D), DAMAGED[message])


@pytest.mark.parametrize(
    ("element", "array", "message"),
    [
        ("i32", np.array([2**31]), "from -2147483648 to 2147483647, but got 2147483648"),
        ("i32", np.array([2**64 - 1], np.uint64), "but got 18446744073709551615"),
        ("i32", np.array([2**31], np.uint32), "to 2147483647, but got 2147483648"),
        ("ui64", np.array([-1]), "from 0 to 18446744073709551615, but got -1"),
        ("i4", np.array([16], np.int8), "expected 4-bit values from -8 to 15, but got 16"),
        ("i1", np.array([2]), "from 0 to 1, but got 2"),
        ("i64", np.array([1.0]), "expected int64 elements, but got float64"),
        ("f8E5M2", np.array([1.0]), "expected the raw bits of 8-bit floats"),
    ],
)
def test_conversion_that_would_change_values(tmp_path, element, array, message):
    assert message in refusal(tmp_path, identity(f"tensor<1x{element}>"), npy(array))


def test_misspelt_key(tmp_path):
    (tmp_path / "x.npz").write_bytes(archive({"x.npy": npy(X), "maks.npy": npy(X)}))
    model = identity(ANY_3D, ANY_3D, names=["x", "mask"])
    message = diagnostic("qopt-run", "-", f"--input={tmp_path}/x.npz", stdin=model)
    assert "has no array named 'mask'; did you mean 'maks'?" in message


def test_output_may_replace_its_input(tmp_path):
    np.save(tmp_path / "x.npy", X.astype(np.float64))
    flags = [f"--{flag}={tmp_path}/x.npy" for flag in ("input", "output")]
    tool("qopt-run", "-", *flags, stdin=identity(ANY_3D))
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), X, strict=True)


def test_failed_write_changes_no_output(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    np.savez(tmp_path / "in.npz", X, np.zeros((8, 32, 32), np.float32))
    (tmp_path / "small.npy").write_text("old")
    done = subprocess.run(
        [BIN_DIR / "qopt-run", "-", "--input=in.npz", "--output=small.npy", "--output=large.npy"],
        input=identity(ANY_3D, ANY_3D),
        cwd=tmp_path,
        preexec_fn=limit_file_size,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert "cannot write 'large.npy': file too large" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.npz", "small.npy"]
    assert (tmp_path / "small.npy").read_text() == "old"
