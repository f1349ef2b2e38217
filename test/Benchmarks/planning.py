"""Measures the quantization algorithms and the planner against their targets."""

import argparse
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import timing
from budgets import metrics, parts
from budgets.peers import PEERS
from budgets.subjects import SUBJECTS
from budgets.workshop import Workshop


def parse_bits(text):
    bits = [float(part) for part in text.split(",")]
    if not all(2.1 <= value <= 16 for value in bits):
        raise argparse.ArgumentTypeError(f"expected bits from 2.1 to 16, got {text}")
    return bits


def list_work(args):
    return [
        (part, subject)
        for name, (part, subjects) in parts.PARTS.items()
        for subject in subjects
        if name in args.parts and subject.name in args.models
    ]


def parse_arguments():
    parser = timing.make_parser(__doc__)
    add, count = parser.add_argument, {"type": timing.positive, "metavar": "N"}
    add("--data", type=Path, help="the folder that holds sst-2 and wikitext-2")
    add("--exports", type=Path, help="for the models; by default OUTPUT/planning/exports")
    add("--parts", **timing.choices(parts.PARTS))
    add("--models", **timing.choices(SUBJECTS))
    add("--peers", **timing.choices(PEERS) | {"default": ["q4_0", "ort128"]})
    add("--bits", type=parse_bits, default=parts.BITS, help="the budgets of the part `plans`")
    add("--algorithm", default="gptq", help="for both sides of the part `plans`")
    add("--tables", **timing.choices(parts.TABLES))
    add("--exhaustive", action="store_true", help="also try narrower uniform schemes")
    add("--windows", default=16, help="windows on which KL is measured", **count)
    add("--perplexity-windows", default=64, **count)
    add("--calibration-windows", default=128, **count)
    add("--split", choices=("evaluation", "tuning"), help="by default tuning only with --score")
    add("--score", type=Path, nargs="+", metavar="FILE", help="only score these modules")
    add("--target", default="host", help="the CPU that qopt compiles for")
    add("--threads", default=2, help="threads of the compiled models", **count)
    args = parser.parse_args()
    args.exports = args.exports or args.output / "planning" / "exports"
    args.split = args.split or ("tuning" if args.score else "evaluation")

    if args.score and len(args.models) != 1:
        parser.error("--score needs --models with one name")
    for path in args.score or ():
        if not path.is_file():
            parser.error(f"--score: '{path}' is not a file")
    subjects = [SUBJECTS[args.models[0]]] if args.score else [s for _, s in list_work(args)]
    if not subjects:
        parser.error("none of these parts uses one of these models")
    for subject in subjects:
        has_text = args.data and (args.data / subject.text).is_dir()
        if not has_text and not (args.exports / subject.name).exists():
            parser.error(f"{subject.name} needs --data, a folder with {subject.text} in it")
    return args


def score_modules(args):
    shop = Workshop(SUBJECTS[args.models[0]], args)
    is_classifier = shop.subject.is_classifier
    for path in args.score:
        scores = shop.score(path, shop.reported(None if is_classifier else args.windows))
        if is_classifier:
            change = f"accuracy down {metrics.accuracy_drop(scores):.2f} pt"
        else:
            change = f"perplexity {metrics.perplexity_rise(scores):+.2f}%"
        print(
            f"{path}: {path.stat().st_size:,} bytes, KL {metrics.mean(scores['kl']):.5f}, {change}"
        )


def report(args, table, records):
    caption = (
        f"On the {args.split} data, with {args.calibration_windows} windows to calibrate the "
        "language models; ± is a standard error."
    )
    versions = [f"{name} {metadata.version(name)}" for name in ("torch", "gguf", "onnxruntime")]
    timing.report(args.output, "planning", caption, table, records, versions)


def measure_targets(args):
    table, records = [], []
    try:
        for part, subject in list_work(args):
            for row in part(Workshop(subject, args)):
                cells = {"Model": subject.title, "Figure": row.figure, "Measured": row.measured}
                cells |= {"Target": row.target, "Result": "met" if row.is_met else "MISSED"}
                table.append(cells | {"Basis": row.basis})
                records.append(cells | {"records": row.records})
    finally:
        if table:
            report(args, table, records)


def main():
    args = parse_arguments()
    timing.prepare_process()
    try:
        (score_modules if args.score else measure_targets)(args)
    except subprocess.CalledProcessError:
        sys.exit("error: qopt-opt failed; run the same command again to resume")


if __name__ == "__main__":
    main()
