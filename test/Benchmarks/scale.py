"""Measures how CPU time and peak memory grow with ten times the layers, samples or weights."""

import contextlib
import itertools
import os
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np

import timing
from support import BIN_DIR, opt

BATCH = 4
# The weights that are in memory at once. A child's peak memory starts from its parent's.
CHUNK = 1 << 20
# Ten times the input may cost this many times as much: sorting and caches take their share.
MAX_GROWTH = 15.0
MAX_ERROR = 0.05

OPT = "qopt-opt --emit-bytecode"
DATA = "data=samples.npy cache=none"
REPORT = "--qopt-report=output=report.html -o /dev/null"
STEPS = {
    "quantize": f"{OPT} float.mlirbc --qopt-quantize -o int8.mlirbc",
    "analyze": f"{OPT} float.mlirbc --qopt-analyze-size --qopt-analyze-speed "
    f"--qopt-analyze-sensitivity=depth=weights {REPORT}",
    "calibrate": f"{OPT} float.mlirbc --qopt-calibrate='{DATA}' "
    "--qopt-quantize=activations=static -o /dev/null",
    "gptq": f"{OPT} float.mlirbc --qopt-quantize='algorithm=gptq {DATA}' -o /dev/null",
    "sensitivity": f"{OPT} float.mlirbc --qopt-analyze-sensitivity='{DATA}' {REPORT}",
    "plan": f"{OPT} float.mlirbc --qopt-plan='max-bytes=25% {DATA}' -o /dev/null",
    "lower": f"{OPT} int8.mlirbc --convert-qopt-to-linalg -o /dev/null",
    "gpu": f"{OPT} int8.mlirbc --qopt-gpu-pipeline=target=vulkan -o /dev/null",
    "run": "qopt-run int8.mlirbc --threads=1 --input=x.npy --output=y.npy",
}
AXES = {
    "layers": ["quantize", "analyze", "lower", "gpu", "calibrate", "plan", "run"],
    "samples": ["calibrate", "gptq", "sensitivity", "plan"],
    "weights": ["quantize", "analyze", "calibrate", "run"],
    "huge": ["quantize", "analyze", "run"],
}


def permutation(rng, inputs, outputs):
    """A weight that int8 holds exactly, so that a deep model's result can be checked."""
    yield np.eye(inputs, outputs, dtype=np.float32)[rng.permutation(inputs)]


def uniform(rng, inputs, outputs):
    rows = max(1, CHUNK // outputs)
    for start in range(0, inputs, rows):
        chunk = rng.random((min(rows, inputs - start), outputs), np.float32) - np.float32(0.5)
        yield chunk * np.float32((24 / inputs) ** 0.5)


def layer_text(i, inputs, outputs, batch):
    """A matmul with a bias, and a ReLU."""
    x, y = (f"tensor<{batch}x{n}xf32>" for n in (inputs, outputs))
    w, b = f"tensor<{inputs}x{outputs}xf32>", f"tensor<{outputs}xf32>"
    return f"""
      %w{i} = arith.constant dense_resource<w{i}> : {w}
      %b{i} = arith.constant dense_resource<b{i}> : {b}
      %e{i} = tensor.empty() : {y}
      %z{i} = linalg.fill ins(%zero : f32) outs(%e{i} : {y}) -> {y}
      %m{i} = linalg.matmul ins(%x{i}, %w{i} : {x}, {w}) outs(%z{i} : {y}) -> {y}
      %x{i + 1} = linalg.generic #bias ins(%m{i}, %b{i} : {y}, {b}) outs(%e{i} : {y}) {{
      ^bb0(%m: f32, %b: f32, %o: f32):
        %s = arith.addf %m, %b : f32
        %r = arith.maximumf %s, %zero : f32
        linalg.yield %r : f32
      }} -> {y}"""


def write_model(widths, make_weight, batch):
    """Writes float.mlirbc and its input x.npy, and returns its result by NumPy."""
    rng = np.random.default_rng(0)
    shapes = list(itertools.pairwise(widths))
    x = rng.random((batch, widths[0]), np.float32)
    np.save("x.npy", x)
    first, last = (f"tensor<{batch}x{widths[end]}xf32>" for end in (0, -1))
    text = Path("float.mlir")
    with text.open("w") as file:
        file.write(f"""#all = affine_map<(i, j) -> (i, j)>
          #bias = {{indexing_maps = [#all, affine_map<(i, j) -> (j)>, #all],
                   iterator_types = ["parallel", "parallel"]}}
          func.func @main(%x0: {first}) -> {last} {{
            %zero = arith.constant 0.0 : f32""")
        file.writelines(layer_text(i, *shape, batch) for i, shape in enumerate(shapes))
        file.write(f"\nreturn %x{len(shapes)} : {last}\n}}\n{{-# dialect_resources: {{builtin: {{")
        for i, (inputs, outputs) in enumerate(shapes):
            y = rng.random(outputs, np.float32) / 100 - np.float32(0.005)
            file.write(f'{"," if i else ""}\nb{i}: "0x40000000{y.tobytes().hex()}"')
            file.write(f', w{i}: "0x40000000')
            for chunk in make_weight(rng, inputs, outputs):
                file.write(chunk.tobytes().hex())
                y, x = y + x[:, : len(chunk)] @ chunk, x[:, len(chunk) :]
            file.write('"')
            x = np.maximum(y, 0)
        file.write("}} #-}\n")
    opt(text, "--emit-bytecode", "-o", "float.mlirbc")
    text.unlink()
    return x


def write_samples(count, width):
    rng = np.random.default_rng(1)
    with Path("samples.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, count * width, CHUNK):
            file.write(rng.random(min(CHUNK, count * width - start), np.float32))


def prepare(axis, size):
    """Writes the files of one case, and returns the model's result."""
    widths, make_weight, batch, samples = {
        "layers": ([16] * (size + 1) if axis == "layers" else [], permutation, BATCH, 16),
        "samples": ([128, 128, 64, 10], uniform, 100, size),
        "weights": ([round((size / 10) ** 0.5)] * 11, uniform, BATCH, 16),
        "huge": ([32768, size // 32768], uniform, BATCH, 1),
    }[axis]
    write_samples(samples, widths[0])
    return write_model(widths, make_weight, batch)


def measure(step):
    """Returns the CPU seconds of all threads, and the peak resident bytes."""
    name, *args = shlex.split(STEPS[step])
    process = os.posix_spawn(BIN_DIR / name, [name, *args], os.environ)
    _, status, usage = os.wait4(process, 0)
    if status != 0:
        sys.exit(f"error: {STEPS[step]} failed")
    return {"seconds": usage.ru_utime + usage.ru_stime, "bytes": usage.ru_maxrss << 10}


def run_case(axis, size, steps):
    with tempfile.TemporaryDirectory(prefix="qopt-bench-") as folder, contextlib.chdir(folder):
        expected = prepare(axis, size)
        if "quantize" not in steps and any("int8" in STEPS[step] for step in steps):
            measure("quantize")
        costs = {}
        for step in steps:
            timing.show_progress(f"{axis} {size:,}: {step}")
            costs[step] = measure(step)
        if "run" in steps:
            error = np.linalg.norm(np.load("y.npy") - expected) / np.linalg.norm(expected)
            if not error < MAX_ERROR:
                sys.exit(f"error: with {size:,} {axis}, the result is off by {error:.1%}")
        return costs


def main():
    parser = timing.make_parser(__doc__)
    parser.add_argument("--axes", **timing.choices(AXES))
    parser.add_argument("--steps", **timing.choices(STEPS))
    for name, default in ("layers", 1000), ("samples", 20_000), ("weights", 10**7):
        parser.add_argument(
            f"--{name}", type=timing.positive, default=default, help="the smaller size"
        )
    args = parser.parse_args()
    # The time that idle workers spin is no work.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")

    records, table = [], []
    for axis in args.axes:
        steps = [step for step in AXES[axis] if step in args.steps]
        if not steps:
            continue
        sizes = [32768 * 16385] if axis == "huge" else [n * getattr(args, axis) for n in (1, 10)]
        cases = [run_case(axis, size, steps) for size in sizes]
        for step in steps:
            costs = [case[step] for case in cases]
            records += [
                {"axis": axis, "size": size, "step": step, **cost}
                for size, cost in zip(sizes, costs, strict=True)
            ]
            row = {
                "Input": f"{axis}: {' → '.join(f'{size:,}' for size in sizes)}",
                "Step": step,
                "CPU seconds": " → ".join(f"{cost['seconds']:.2f}" for cost in costs),
                "Peak MB": " → ".join(f"{cost['bytes'] / 1e6:.0f}" for cost in costs),
            }
            if len(costs) == 2:
                growth = [costs[1][key] / costs[0][key] for key in ("seconds", "bytes")]
                row["Growth"] = ", ".join(f"{each:.1f}" for each in growth)
                row["To target"] = timing.verdict(MAX_GROWTH, max(growth))
            table.append(row)
    timing.report(args.output, "scale", "The cost of ten times the input.", table, records)


if __name__ == "__main__":
    main()
