"""What must hold for every pass and pipeline. They are listed by qopt-opt itself."""

import os
import re
import resource
import subprocess

import numpy as np
import pytest

from analysis_support import Network
from odd_modules import BATCH, MODULES
from support import BIN_DIR, SANITIZED, TIMEOUT, opt, tool

# The names of each pass's options.
PASSES = {
    name: re.findall(r"^ {8}--([\w-]+)", options, re.M)
    for name, options in re.findall(
        r"^ {6}--(\S*qopt\S*) .*\n((?:(?: {8}--| +=).*\n)*)",
        tool("qopt-opt", "--help").stdout,
        re.M,
    )
}
# What some passes need in order to do anything.
NEEDED = {"max-bytes": "90%", "candidates": "i8-symmetric-channel:dynamic:rtn,f32"}
# Options that lead a pass down another path.
VARIANTS = [
    "qopt-quantize=weights=u3-affine-block2 activations=dynamic",
    "qopt-quantize=weights=f16",
    "qopt-quantize=activations=static algorithm=awq+gptq+bias_correction",
    "qopt-analyze-size=zstd-level=1 target=x86-64-v3",
    "qopt-analyze-size=min-reduction=1.0000001 weights=f32",
    "qopt-analyze-sensitivity=depth=weights",
    "qopt-analyze-size --qopt-analyze-speed --qopt-report=format=html",
    "qopt-analyze-size --qopt-report=format=json histograms",
    "convert-qopt-to-linalg=integer-only",
    "qopt-cpu-pipeline=target=reference",
    "qopt-cpu-pipeline=target=pentium9 stop-after=fold",
    "qopt-gpu-pipeline=target=sm_90",
    "qopt-gpu-pipeline=target=sm_1 stop-after=fold",
    "canonicalize",
]
COMMANDS = [*PASSES, *VARIANTS]
HEADING = r"Pass Manager with \d+ passes:\n"


def runs_the_model(command):
    return "evaluator" in PASSES.get(command.partition("=")[0], [])


def flags(command, samples, folder):
    """The flags of a command, with the samples if its passes run the model."""
    np.save(folder / "x.npy", samples)
    running = {**NEEDED, "data": folder / "x.npy", "evaluator": "reference", "cache": "none"}
    for each in command.split(" --"):
        name, _, given = each.partition("=")
        added = [
            f"{k}={v}" for k, v in running.items() if runs_the_model(each) and k in PASSES[name]
        ]
        yield f"--{name}={' '.join([*added, given])}"


def test_the_passes_are_found():
    listed = re.findall(r"^  --(\S*qopt\S*)", tool("qopt-opt", "--list-passes").stdout, re.M)
    assert set(PASSES) >= {*listed, "qopt-fold", "qopt-cpu-pipeline", "qopt-gpu-pipeline"}
    assert {"target", "stop-after"} <= set(PASSES["qopt-gpu-pipeline"])


def test_the_odd_modules_are_valid():
    opt("\n// -----\n".join(MODULES.values()), "--split-input-file")


def _limit():
    resource.setrlimit(resource.RLIMIT_CPU, (TIMEOUT, TIMEOUT))
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30,) * 2)


def casualties(names, options):
    """The modules on which qopt-opt dies, fails without a word or leaves invalid IR."""
    # Without the verifier, invalid IR cannot pass for a refusal. It is printed in generic form.
    done = subprocess.run(
        [
            BIN_DIR / "qopt-opt",
            *options,
            "--split-input-file",
            "--dump-pass-pipeline",
            "--verify-each=false",
        ],
        input="\n// -----\n".join(MODULES[name] for name in names),
        env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
        preexec_fn=_limit,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    messages = re.split(HEADING, done.stderr)[1:]
    assert messages, done.stderr
    if done.returncode not in (0, 1) or len(messages) < len(names):
        last = len(messages) - 1
        cause = messages[last].split("\n\n", 1)[-1][:300]
        rest = names[last + 1 :]
        return [
            f"{names[last]}: status {done.returncode}, {cause}",
            *(rest and casualties(rest, options)),
        ]
    found = []
    outputs = done.stdout.split("// -----\n")
    for name, message, output in zip(names, messages, outputs, strict=True):
        if '"builtin.module"' in output:
            found.append(f"{name}: invalid IR")
        elif not re.search("^module", output, re.M) and "error: " not in message:
            found.append(f"{name}: neither IR nor an error")
    return found


@pytest.mark.parametrize(
    ("command", "parts"),
    # Running each module takes longer, so a command that does takes its own share of them.
    [(each, 6 if runs_the_model(each) else 1) for each in COMMANDS]
    + [pytest.param(each, 1, marks=pytest.mark.slow) for each in COMMANDS if runs_the_model(each)],
)
def test_odd_types_get_a_result_or_a_diagnostic(command, parts, tmp_path):
    samples = np.random.default_rng(0).normal(size=(32, *BATCH[1:])).astype(np.float32)
    options = list(flags(command, samples, tmp_path))
    names = list(MODULES)[COMMANDS.index(command) % parts :: parts]
    if options[-1].startswith("--qopt-report"):
        options[-1] += f" output={tmp_path}/report.txt"
    if found := casualties(names, options):
        pytest.fail("\n".join(found), pytrace=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_printed_pipeline_replays(command, tmp_path):
    network = Network((6, 4, 3), batch=8)
    model = network.ir()
    if not runs_the_model(command) and "weights=f32" not in command:
        model = opt(model, "--qopt-quantize=include=fc0")

    def outcome(*options):
        done = subprocess.run(
            [BIN_DIR / "qopt-opt", *options, "--dump-pass-pipeline"],
            input=model,
            capture_output=True,
            text=True,
            check=False,
            timeout=TIMEOUT,
        )
        return done.returncode, done.stdout, done.stderr

    first = outcome(*flags(command, network.x[:64], tmp_path))
    pipeline = re.search(HEADING + r"(builtin.module\(.*?\))\n\n", first[2], re.S)[1]
    assert outcome(f"--pass-pipeline={pipeline}") == first
