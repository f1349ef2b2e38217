"""Past a reader's limit comes a clear refusal, within a cap on memory and CPU time."""

import io
import json
import os
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import qopt
from file_forms import MODEL, archive, with_shape
from package_support import ENVIRONMENT
from support import BIN_DIR, SANITIZED, TIMEOUT, opt

MAX_BYTES = 256 << 20
MAX_SECONDS = 50 if SANITIZED else 5
MANY = 200_000
ANY_MATRIX = (
    "func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> { return %x : tensor<?x?xf32> }"
)
JSON_FLAGS = {
    "plan": "--qopt-quantize=plan=",
    "table": "--qopt-calibrate=load=",
    "profile": "--qopt-analyze-speed=profile=",
}


def set_caps():
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_SECONDS, MAX_SECONDS))
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))


def refusal(name, *args, stdin=""):
    """Returns what a tool, or the `qopt` command, says as it exits with 1 under the caps."""
    program = [sys.executable, "-m", name] if name == "qopt" else [BIN_DIR / name]
    done = subprocess.run(
        [*program, *args],
        input=stdin,
        env={**os.environ, **ENVIRONMENT, "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=set_caps,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert done.returncode == 1, done.stderr[:2000]
    return done.stderr


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.mlir").write_text(MODEL)
    Path("any.mlir").write_text(ANY_MATRIX)


def save_sparse(name, start, size):
    with open(name, "wb") as file:
        file.write(start)
        file.truncate(size)


def claiming(rows, columns):
    """An archive of some hundred bytes whose directory says that it expands to a whole array."""
    stream, header = io.BytesIO(), with_shape((rows, columns))
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("x.npy", header + bytes(1 << 16))
        file.getinfo("x.npy").file_size = len(header) + 4 * rows * columns
    return stream.getvalue()


ARRAYS = {
    "the rank is over the limit of 64": with_shape((1,) * 65, bytes(4)),
    "the header has 4294967295 bytes, over the limit of 65536": archive(
        {"x.npy": b"\x93NUMPY\x02\x00\xff\xff\xff\xff"}
    ),
    f"over the limit of {2**42} bytes": claiming(2**20, 2**20 + 1),
    f"bytes at once is over the limit of {2**36}": claiming(1, 2**34 + 1),
}


@pytest.mark.parametrize("message", ARRAYS)
def test_arrays(message):
    Path("x.npz").write_bytes(ARRAYS[message])
    assert message in refusal("qopt-run", "any.mlir", "--input=x.npz")
    assert message in refusal("qopt", "run", "any.mlir", "--input=x.npz")
    assert message in refusal("qopt-run", "any.mlir", "--benchmark", "--data=x.npz")


def test_an_array_of_the_wrong_shape_is_not_read():
    Path("x.npz").write_bytes(claiming(4, 2**30))
    inputs = ["--input=x.npz"] * 2
    assert "expected shape [4, 6]" in refusal("qopt-run", "model.mlir", *inputs)
    assert "expected shape [4, 6]" in refusal("qopt", "run", "model.mlir", *inputs)


@pytest.mark.skipif(SANITIZED, reason="ASan does not run under a cap on memory")
@pytest.mark.parametrize(("dtype", "size"), [("f4", 2 * MAX_BYTES), ("f2", MAX_BYTES // 2)])
def test_an_array_that_memory_cannot_hold_or_convert(dtype, size):
    np.lib.format.open_memmap("x.npy", "w+", dtype, (1, size // np.dtype(dtype).itemsize))
    assert "'x.npy': not enough memory" in refusal("qopt-run", "any.mlir", "--input=x.npy")


@pytest.mark.parametrize(
    ("kind", "limit"), [("plan", 64 << 20), ("table", 1 << 30), ("profile", 16 << 10)]
)
def test_json(kind, limit):
    def refuse(path, **rest):
        return refusal("qopt-opt", "model.mlir", JSON_FLAGS[kind] + path, **rest)

    save_sparse("long.json", b"{", limit + 1)
    assert f"its size is over the limit of {limit} bytes" in refuse("long.json")
    Path("deep.json").write_text("\n" + "[" * min(MANY, limit - 1))
    assert "line 2 nests more than 64 levels deep" in refuse("deep.json")
    for depth, message in (64, "unknown key 'a'"), (65, "levels deep"):
        text = '{"version": 1, "a": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
        assert message in refuse("/dev/stdin", stdin=text)


def test_json_from_a_pipe():
    flag, text = JSON_FLAGS["profile"] + "/dev/stdin", json.dumps({"version": 1}).ljust(16 << 10)
    assert "missing key" in refusal("qopt-opt", "model.mlir", flag, stdin=text)
    assert "over the limit" in refusal("qopt-opt", "model.mlir", flag, stdin=text + " ")


def with_attribute(text):
    return f"module attributes {{a.b = {text}}} {{}}"


def with_map(expression):
    return with_attribute(f"affine_map<(d0)[s0] -> ({expression})>")


def chain_of_aliases(n):
    lines = (f"#a{i + 1} = [#a{i}]\n" for i in range(n))
    return "#a0 = 1\n" + "".join(lines) + with_attribute(f"#a{n}")


def chain_of_types(n, form):
    lines = (f"!t{i + 1} =\n{form.format(f'!t{i}')}\n" for i in range(n))
    return "!t0 = i1\n" + "".join(lines) + with_attribute(f"!t{n}")


NESTINGS = {
    "regions": lambda n: "module {" * n + "}" * n,
    "arrays": lambda n: with_attribute("[" * n + "]" * n),
    "types": lambda n: with_attribute("tuple<" * n + ">" * n),
    "arrows": lambda n: with_attribute("tuple<() -> " * n + "i1" + ">" * n),
    "closers in strings": lambda n: with_attribute('["\\"]\\\\", ' * n + "0" + "]" * n),
    "closers in comments": lambda n: with_attribute("[ // ]\r" * n + "]" * n),
    "locations": lambda n: "module {} loc(" + '"a"(' * n + "unknown" + ")" * n + ")",
    "negations": lambda n: with_map("-" * n + "d0"),
    "sums": lambda n: with_map("d0" + " + s0" * n),
    "divisions": lambda n: with_map("d0" + " floordiv s0" * n),
    "aliases": chain_of_aliases,
    "aliases between ops": lambda n: chain_of_aliases(n).replace("\n", "\nmodule {}\n"),
    "aliases after arrows": lambda n: chain_of_types(n, "() -> // \n tuple<{}>"),
}


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_of_ir(kind):
    assert "module" in opt(NESTINGS[kind](505))
    for depth in 513, MANY:
        Path("deep.mlir").write_text(NESTINGS[kind](depth))
        assert "nests more than 512 levels deep" in refusal("qopt-opt", "deep.mlir")


def test_every_reader_of_ir_has_the_limit():
    message, text = "line 2 nests more than 512 levels deep", "\n" + NESTINGS["regions"](MANY)
    Path("deep.mlir").write_text(text, encoding="utf-16")
    for command in [
        "qopt-run deep.mlir",
        "qopt-compile deep.mlir -o out.so",
        "qopt analyze deep.mlir",
        "qopt-opt model.mlir --qopt-analyze-sensitivity=reference=deep.mlir",
        "qopt-run model.mlir --compare --data=x.npz --metric=deep.mlir",
    ]:
        assert message in refusal(*command.split()), command
    with pytest.raises(qopt.ModelImportError, match=message):
        qopt.load(text.encode())


def test_rank_in_ir():
    assert "1x" * 64 in opt(with_attribute(f"tensor<{'1x' * 64}f32>"))
    for rank in 65, MANY:
        text = with_attribute(f"tensor<{'?x' * rank}f32>")
        assert "line 1 has a rank over the limit of 64" in refusal("qopt-opt", stdin=text)


def test_long_ir_is_not_deep():
    count = 2000
    header = "#map = affine_map<(d0) -> (d0 + 1)>\n#set = affine_set<(d0) : (d0 <= 5, d0 >= 0)>\n"
    body = "".join(
        f'%a-{i} = arith.constant {{a = [#map, #set], b = "(["}} -1.0e-3 : f32 loc(#l{i}) // {{<\n'
        for i in range(count)
    )
    values = f"%v = arith.constant dense<{[-1] * count}> : tensor<{count}xi8>\n"
    places = "".join(f'#l{i} = loc("f":{i}:1)\n' for i in range(count))
    text = f"{header}func.func @main() {{\n{body}{values}return\n}}\n{places}"
    assert opt(text).count("arith.constant") == count + 1


@pytest.mark.parametrize(
    "op",
    [
        "module attributes {{a.b = [{}]}} {{}}",
        '"builtin.module"() ({{^a:}}) {{a.b = [{}]}} : () -> ()',
        "%v{1} = arith.constant {{a.b = [{0}]}} 1 : i32",
    ],
)
def test_an_alias_is_not_as_deep_as_the_op_after_it(op):
    lines = (f"#a{i + 1} = {i} : i32\n{op.format(f'#a{i}', i)}\n" for i in range(600))
    assert opt("#a0 = 0\n" + "".join(lines)).count("a.b") == 600
