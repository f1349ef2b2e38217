"""Every output is written whole or not at all.

A limit on the size of files stands in for a full disk: a write stops short, and the next one fails.
"""

import os
import resource
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import qopt
from analysis_support import Network
from support import BIN_DIR, ROOT, SANITIZED, TIMEOUT, opt

INPUTS = {"float.mlir", "x.npy"}
OPT = "qopt-opt float.mlir"
PASS = f"{OPT} -o /dev/null"
DATA = "data=x.npy cache=none"
PLAN = f"{DATA} candidates=i8-symmetric-channel max-bytes=100%"
COMPARE = "--compare=i8-symmetric-channel --data=x.npy --iterations=1"

# Each command writes the files whose names start with "out".
WRITERS = {
    f"{OPT} --qopt-quantize -o out": ["out"],
    f"{OPT} --emit-bytecode -o out": ["out"],
    f"{PASS} --qopt-calibrate='{DATA} save=out'": ["out"],
    f"{PASS} --qopt-calibrate='{DATA} shard=1/2 save-shard=out'": ["out"],
    f"{PASS} --qopt-analyze-speed='shapes=1x37 save-profile=out'": ["out"],
    f"{PASS} --qopt-analyze-sensitivity='{DATA} save-plan=out'": ["out"],
    f"{PASS} --qopt-analyze-size --qopt-report=output=out.html": ["out.html"],
    f"{PASS} --qopt-plan='{PLAN} output=out'": ["out"],
    f"{PASS} --qopt-auto='{PLAN} output=out report=out.json'": ["out", "out.json"],
    "qopt-run float.mlir --input=x.npy --output=out": ["out"],
    f"qopt-run float.mlir {COMPARE} --output=out.csv --output=out.json": ["out.csv", "out.json"],
    "qopt-compile float.mlir -o out.so": ["out.so", "out.h"],
    "qopt-compile float.mlir --emit=object -o out.o": ["out.o", "out.h"],
    "qopt-compile float.mlir --target=vulkan -o out.spv": [
        "out.spv",
        "out.json",
        "out.constants.bin",
    ],
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, which holds a model and its samples."""
    folder = tmp_path / "work"
    folder.mkdir()
    Network().save(folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    return folder


def start(command, room=None, **options):
    def limit():
        # Blocked, since a tool would replace a disposition with its own handler.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    name, *args = shlex.split(command)
    program = [sys.executable, "-m", name] if name == "qopt" else [BIN_DIR / name]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([*program, *args], preexec_fn=room and limit, text=True, **options)


def finish(command, status=0, **options):
    with start(command, **options) as process:
        errors = process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == status, errors
    return errors


def outputs():
    """The contents of all that is not an input, hidden files included."""
    return {
        str(path): path.is_file() and path.read_bytes()
        for path in Path().rglob("*")
        if str(path) not in INPUTS
    }


def write_old(names):
    for name in names:
        Path(name).write_text("old")
    return outputs()


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk_leaves_the_old_files(command, folder):
    old = write_old(WRITERS[command])
    assert "file too large" in finish(command, status=1, room=20)
    assert outputs() == old


def test_one_file_that_does_not_fit_holds_back_the_others(folder):
    command = "qopt-compile float.mlir --emit=object -o out.o"
    finish(command)
    smaller, larger = sorted(map(len, outputs().values()))
    assert smaller < larger
    old = write_old(WRITERS[command])
    finish(command, status=1, room=larger - 1)
    assert outputs() == old


def test_a_full_cache_is_a_warning(folder, tmp_path):
    flags = [
        "--qopt-analyze-sensitivity=data=x.npy",
        "--qopt-analyze-size",
        "--qopt-report=format=json",
    ]
    with start(f"{PASS} {shlex.join(flags)}", room=20, stdout=subprocess.PIPE) as process:
        printed, errors = process.communicate(timeout=TIMEOUT)
    assert "measuring on without the cache" in errors
    assert not list((tmp_path / "cache" / "qopt" / "sensitivity").iterdir())
    assert printed == opt(folder / "float.mlir", *flags, "-o", "/dev/null")


@pytest.mark.parametrize(
    "command",
    [
        "qopt run float.mlir --input x.npy --output out.npy",
        "qopt run float.mlir --input x.npy --output out.npz",
        "qopt analyze float.mlir --data x.npy --output out.html",
        "qopt quantize float.mlir -o out",
    ],
)
def test_the_command_on_a_disk_that_is_one_byte_short(command, folder):
    finish(command)
    files = [name for name, content in outputs().items() if content]
    room = max(Path(name).stat().st_size for name in files) - 1
    old = write_old(files)
    assert "file too large" in finish(command, status=1, room=room).lower()
    assert outputs() == old


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_python_calls_on_a_full_disk(folder):
    model = qopt.load("float.mlir")
    result = model.auto_quantize("x.npy", max_bytes="100%", candidates=["i8-symmetric-channel"])
    comparison = model.compare("x.npy", ["i8-symmetric-channel"], iterations=1)
    calls = {
        "out.mlir": model.save,
        "out.mlirbc": model.save,
        "out.so": model.export,
        "plan.json": result.plan.save,
        "out.html": result.report.save,
        "out.csv": comparison.save,
    }
    old = write_old([*calls, "out.h"])
    for name, save in calls.items():
        with pytest.raises((OSError, qopt.Error), match=r"[Ff]ile too large"), full_disk():
            save(name)
        assert outputs() == old


def kill_while_writing(number, **options):
    """Stops qopt-run with its first result written and its second stuck in a pipe."""
    Path("float.mlir").write_text(
        """func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
          return %x, %x : tensor<?xf32>, tensor<?xf32>
        }"""
    )
    np.save("x.npy", np.ones(1 << 20, np.float32))
    command = "qopt-run float.mlir --input=x.npy --output=out --output=-"
    with start(command, stdout=subprocess.PIPE, **options) as process:
        assert process.stdout.buffer.read(6) == b"\x93NUMPY"
        during = set(outputs())
        process.send_signal(number)
        assert process.wait(TIMEOUT) == -number
    return during


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_leaves_the_old_file(number, folder):
    old = write_old(["out"])
    kill_while_writing(number)
    assert Path("out").read_text() == "old"
    try:
        os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    assert outputs() == old


@pytest.mark.skipif(SANITIZED, reason="preloads a library")
def test_a_file_system_without_unnamed_files(folder, tmp_path):
    source, library = Path(__file__).parent / "Inputs" / "no_unnamed_files.c", tmp_path / "fs.so"
    subprocess.run(["clang-22", "-shared", "-fPIC", source, "-o", library], check=True)
    env = os.environ | {"LD_PRELOAD": str(library)}
    finish(f"{OPT} -o out", env=env)
    old = {"out": opt(folder / "float.mlir").encode()}
    assert outputs() == old
    finish(f"{OPT} --qopt-quantize -o out", status=1, room=20, env=env)
    assert len(kill_while_writing(signal.SIGTERM, env=env)) == 2
    assert outputs() == old


def test_a_python_call_that_dies_while_writing_leaves_the_old_file(folder):
    script = """if True:
        import resource, signal, sys, qopt
        model = qopt.load("float.mlir")
        saved = model if sys.argv[1] == "out.mlir" else model.analyze(speed=False)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
        saved.save(sys.argv[1])"""
    for name in "out.mlir", "out.html":
        write_old([name])
        done = subprocess.run([sys.executable, "-c", script, name], capture_output=True)
        assert done.returncode == -signal.SIGXFSZ, done.stderr
        assert Path(name).read_text() == "old"


@pytest.mark.parametrize(
    ("command", "replaced"),
    [
        (f"{PASS} --qopt-plan='{PLAN} output={{}}'", "x.npy"),
        (f"{PASS} --qopt-calibrate='{DATA} save={{}}'", "float.mlir"),
        ("qopt run float.mlir --input x.npy --output {}", "x.npy"),
    ],
)
def test_an_output_may_replace_an_input(command, replaced, folder):
    Path("apart").mkdir()
    finish(command.format(f"apart/{replaced}"))
    finish(command.format(replaced))
    assert Path(replaced).read_bytes() == Path("apart", replaced).read_bytes()


@pytest.mark.parametrize("flags", ["--emit=asm -o ./float.mlir", "-o out.so --header=float.mlir"])
def test_code_may_not_replace_its_model(flags, folder):
    before = Path("float.mlir").read_bytes()
    assert "would replace the model" in finish(f"qopt-compile float.mlir {flags}", status=1)
    assert Path("float.mlir").read_bytes() == before


def test_a_model_outlives_the_file_that_it_is_saved_over(folder):
    Path("mapped.mlirbc").write_bytes((ROOT / "test" / "Models" / "gpt2.mlirbc").read_bytes())
    model = qopt.load("mapped.mlirbc")
    before, quantized = model.to_bytes(), model.quantize()
    quantized.save("mapped.mlirbc")
    assert Path("mapped.mlirbc").read_bytes() == quantized.to_bytes()
    assert model.to_bytes() == before


@pytest.mark.parametrize(
    "command",
    [
        f"{OPT} --qopt-analyze-size --qopt-report=output=out.json -o ./out.json",
        f"qopt-run float.mlir {COMPARE} --output=out.json --output=link.json",
        "qopt-compile float.mlir --emit=object -o out.json --header=../work/out.json",
        "qopt analyze float.mlir --output out.json --output link.json",
    ],
)
def test_two_outputs_may_not_be_one_file(command, folder):
    Path("link.json").symlink_to("out.json")
    old = write_old(["out.json"])
    assert "is given for more than one output" in finish(command, status=1)
    assert outputs() == old


@pytest.mark.parametrize("command", [f"{OPT} -o", "qopt run float.mlir --input x.npy --output"])
def test_links_modes_and_descriptors_are_kept(command, folder):
    Path("link").symlink_to("out")
    finish(f"{command} link")
    Path("out").chmod(0o640)
    finish(f"{command} link")
    assert Path("link").is_symlink()
    assert Path("out").stat().st_mode & 0o777 == 0o640

    Path("log").write_text("earlier\n")
    with Path("log").open("ab") as log:
        finish(f"{command} /dev/fd/1", stdout=log)
    assert Path("log").read_bytes() == b"earlier\n" + Path("out").read_bytes()


def test_the_sensitivity_cache_drops_its_oldest_entries(folder, tmp_path):
    entries = tmp_path / "cache" / "qopt" / "sensitivity"
    entries.mkdir(parents=True)
    for age, name in enumerate(["a" * 32, "b" * 32, "notes"], start=1):
        with (entries / name).open("wb") as file:
            file.truncate(20 << 20)
        os.utime(entries / name, (time.time() - 1000 * age,) * 2)
    finish(f"{PASS} --qopt-analyze-sensitivity=data=x.npy")
    assert {"a" * 32, "b" * 32, "notes"} - {path.name for path in entries.iterdir()} == {"b" * 32}


def test_the_cache_tells_branches_apart(folder):
    def analyze(first, second, options=""):
        kind = "tensor<?x5xf32>"
        tail = f"""%flag = arith.cmpi sgt, %n, %c0 : index
            %shifted = arith.addf %y2, %i1 : {kind}
            cf.cond_br %flag, {first}, {second}
            ^plain: return %y2 : {kind}
            ^shifted: return %shifted : {kind}"""
        model = Network().ir().replace(f"return %y2 : {kind}", tail)
        return opt(model, f"--qopt-analyze-sensitivity=data=x.npy {options}")

    analyze("^plain", "^shifted")
    assert analyze("^shifted", "^plain") == analyze("^shifted", "^plain", "cache=none")
