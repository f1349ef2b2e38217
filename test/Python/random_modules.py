"""Runs seeded random models on the reference, CPU and Vulkan targets, against NumPy."""

import argparse
import re
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np

from bounded_ir import mismatch
from engines import call_compiled, words
from random_graphs import Graph
from support import opt, run

TARGETS = ("reference", "host", "vulkan")
# `linalg` is the portable lowering. The others run under the checked allocator of engines.py.
MORE_TARGETS = ("linalg", "baseline", "avx2", "avx512", "neon", "neon-dot")


def _run_checked(model, inputs, likes, engine):
    requests = [words(0, len(inputs), len(likes))]
    requests += [words(x.itemsize, x.ndim, *x.shape) + x.tobytes() for x in inputs]
    requests += [words(like.itemsize, like.ndim) for like in likes]
    replies = call_compiled(model.replace("@main", "@case0"), 1, requests, engine, threads=2)
    for like in likes:
        shape = np.frombuffer(replies.read(8 * like.ndim), np.int64)
        data = replies.read(like.itemsize * int(shape.prod()))
        yield np.frombuffer(data, like.dtype).reshape(shape)


def _results(graph, model, target):
    inputs, likes = graph.inputs(), [graph.stored(node) for node in graph.results]
    if target == "linalg":
        model, target = opt(model, "--qopt-fold", "--convert-qopt-to-linalg"), "host"
    if target in MORE_TARGETS:
        return list(_run_checked(model, inputs, likes, target))
    return run(model, *inputs, results=len(likes), target=target, flags=["--threads=2"])


def problems(graph, targets, edit=str):
    """What is wrong with a graph on each target. `edit` changes the IR after the passes."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(data := Path(folder) / "inputs.npz", *graph.inputs())
        try:
            model = edit(opt(graph.text(), *graph.flags(data)))
        except AssertionError as error:
            return [str(error)]
    found = []
    for target in targets:
        try:
            faults = map(mismatch, graph.results, _results(graph, model, target))
            found += [f"{target}: {fault}" for fault in faults if fault]
        except AssertionError as error:
            found.append(f"{target}: {error}")
    return found


def report(seed, targets):
    """Returns the faults of a seed with its passes and IR, or nothing if it has none."""
    graph = Graph(seed)
    if not (found := problems(graph, targets)):
        return ""
    text = re.sub(r"(0x[0-9A-F]{32})[0-9A-F]+", r"\1...", graph.text())
    command = shlex.join(["qopt-opt", "model.mlir", *graph.flags("inputs.npz")])
    return "\n".join([f"seed {seed} fails:", *found, command, text])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="how many seeds to run")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--targets", nargs="+", default=TARGETS, choices=TARGETS + MORE_TARGETS)
    parser.add_argument("--save", type=Path, help="a folder for each failure's IR and inputs")
    options = parser.parse_args()
    failures = 0
    for seed in range(options.first_seed, options.first_seed + options.count):
        if text := report(seed, options.targets):
            failures += 1
            print(text, flush=True)
            if options.save:
                graph, folder = Graph(seed), options.save / str(seed)
                folder.mkdir(parents=True, exist_ok=True)
                (folder / "model.mlir").write_text(graph.text())
                np.savez(folder / "inputs.npz", *graph.inputs())
    print(f"{options.count - failures} passed, {failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
