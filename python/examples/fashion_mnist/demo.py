"""Quantizes a small CNN to a budget, and measures it before and after on Fashion-MNIST."""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import dataset
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from qopt.compiled import CompiledModel

HERE = Path(__file__).resolve().parent
BIN_DIR = Path(os.environ.get("QOPT_BIN_DIR", HERE.parents[2] / "build" / "bin")).resolve()
CALIBRATION_IMAGES = 1000
HELD_OUT_IMAGES = 4000
BUDGET = "max-bytes=14% max-drop=0.5pt criteria=speed"
BATCH = 100

Images = NDArray[np.float32]


def tool(folder: Path, name: str, *args: str) -> str:
    """Shows a command, runs it in `folder` and returns its output."""
    print("$", shlex.join([name, *args]), flush=True)
    done = subprocess.run([BIN_DIR / name, *args], cwd=folder, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"error: {name} failed")
    return done.stdout


def compile_model(folder: Path, version: str) -> CompiledModel:
    tool(folder, "qopt-compile", f"{version}.mlirbc", "-o", f"lib{version}_cnn.so")
    return CompiledModel(folder / f"lib{version}_cnn.so")


def classify(model: CompiledModel, images: Images, title: str) -> NDArray[np.intp]:
    classes = []
    with tqdm(total=len(images), desc=f"{title:7}", unit=" images", disable=None) as progress:
        for start in range(0, len(images), BATCH):
            (logits,) = model(images[start : start + BATCH])
            classes.append(logits.argmax(axis=1))
            progress.update(len(logits))
    return np.concatenate(classes)


def latencies(models: list[CompiledModel], images: Images) -> list[float]:
    """Returns the median seconds of a call of each model. They take turns, to share any noise."""
    calls = [model.bind(images) for model in models]
    count = max(1, BATCH // len(images))
    rounds = [[timeit.timeit(call, number=count) / count for call in calls] for _ in range(25)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def print_row(title: str, before: str, after: str, change: str = "") -> None:
    print(f"{title:<28}{before:>10}{after:>12}   {change}".rstrip())


def run_demo(folder: Path, source: Path) -> None:
    images, labels = dataset.load("t10k", source)
    # The planner sees training images only, so that the test images can judge it.
    train, train_labels = dataset.load("train", source)
    np.save(folder / "calibration.npy", train[:CALIBRATION_IMAGES])
    np.save(folder / "held_out.npy", train[-HELD_OUT_IMAGES:])
    np.save(folder / "labels.npy", train_labels[-HELD_OUT_IMAGES:])
    (folder / "float.mlirbc").write_bytes((HERE / "model.mlirbc").read_bytes())

    print(f"Planning on {CALIBRATION_IMAGES:,} training images,", end=" ")
    print(f"and checking the plan on {HELD_OUT_IMAGES:,} others.")
    data = "data=calibration.npy eval-data=held_out.npy eval-labels=labels.npy"
    passes = [
        f"--qopt-auto={BUDGET} {data} output=plan.json report=report.html annotate",
        "--qopt-report",
        "--qopt-report=output=report.json",
    ]
    output = ["--emit-bytecode", "-o", "planned.mlirbc"]
    print("\n" + tool(folder, "qopt-opt", "float.mlirbc", *passes, *output))
    size = json.loads((folder / "report.json").read_text())["total"]["size"]
    models = {version: compile_model(folder, version) for version in ("float", "planned")}

    print(f"\nRunning both on the {len(images):,} test images.\n", flush=True)
    before, after = (classify(model, images, version) for version, model in models.items())

    print_row("Measured, on one thread", "Float", "Planned")
    old, new = (100 * np.mean(classes == labels) for classes in (before, after))
    print_row("Accuracy", f"{old:.2f}%", f"{new:.2f}%", f"{new - old:+.2f} points")
    old, new = size["float_bytes"], size["bytes"]
    print_row("Bytes", f"{old:,}", f"{new:,}", f"{old / new:.2f}x smaller")
    for batch in (1, BATCH):
        old, new = (1e6 * time for time in latencies(list(models.values()), images[:batch]))
        change = f"{old / new:.2f}x the speed"
        print_row(f"Latency, batch of {batch}", f"{old:,.1f} us", f"{new:,.1f} us", change)
    print(f"\nThe two agree on {np.mean(before == after):.2%} of the images.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dataset", type=Path, default=dataset.DEFAULT_FOLDER, help="the folder of the IDX files"
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the files there")
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory(prefix="qopt-demo-") as scratch:
            folder = args.keep or Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            run_demo(folder, args.dataset)
            if args.keep:
                print(f"The plan is {folder / 'plan.json'}, plotted in {folder / 'report.html'}")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
