"""Measures the quality, bytes and latency of whole networks beside ONNX Runtime's."""

import multiprocessing
import sys
from pathlib import Path

import numpy as np
import onnxruntime

import timing
from networks import ours, peer
from networks.catalog import NETWORKS, Files, new_folder, read_batch, read_batches

FLOAT_TOLERANCE = 1e-3
SIMULATED_BATCHES = 8
# How far apart two independent roundings of the same values are, over the error of one.
INDEPENDENT = 2**0.5
VERSIONS = {
    "float": (ours.FLOAT, peer.FLOAT, peer.TUNED_FLOAT),
    "quantized": (ours.QUANTIZED, peer.INT8, peer.TUNED_INT8),
}


def fill_cache(name, files, data):
    network = NETWORKS[name]
    if not files.folder.exists():
        from networks import export

        with new_folder(files.folder) as folder:
            export.write(network, Files(folder), data)
    peer.write_versions(network, files)


def prepare(network, args):
    """Exports what the cache lacks, in another process so that PyTorch's threads stay there."""
    files = Files(args.cache / network.name)
    if not all(path.exists() for path in peer.versions(network, files).values()):
        print(f"exporting {network.name} to {files.folder}", file=sys.stderr)
        process = multiprocessing.get_context("spawn").Process(
            target=fill_cache, args=(network.name, files, args.data)
        )
        process.start()
        process.join()
        if process.exitcode != 0:
            sys.exit(f"error: cannot export {network.name}")
    return files


def load(models, target, threads):
    return {
        name: peer.Session(path, threads)
        if path.suffix == ".onnx"
        else ours.Library(path, target, threads)
        for name, path in models.items()
    }


def measure_quality(network, files, models, loaded):
    batches, expected = read_batches(files.evaluation), np.load(files.expected)
    for name, model in loaded.items():
        timing.show_progress(f"{network.name}: scoring {name}")
        yield {
            "model": network.name,
            "version": name,
            "metric": network.metric.name,
            "score": network.metric.score(network.metric.collect(model, batches), expected),
            "bytes": models[name].stat().st_size,
        }


def compare_outputs(files, loaded):
    """Returns how far float is from the framework, and the quantized code from its simulation."""
    batches = read_batches(files.evaluation)[:SIMULATED_BATCHES]
    want = np.load(files.first_output)
    float_error = np.abs(loaded[ours.FLOAT](batches[0]) - want).max() / np.ptp(want)
    squares = np.zeros(3)
    for batch in batches:
        exact, simulated = loaded[ours.FLOAT](batch), loaded[ours.SIMULATED](batch)
        parts = exact, simulated - exact, loaded[ours.QUANTIZED](batch) - simulated
        squares += [np.square(part).sum(dtype=np.float64) for part in parts]
    return {
        "float_error": float(float_error),
        "simulation_from_float": np.sqrt(squares[1] / squares[0]),
        "quantized_from_simulation": np.sqrt(squares[2] / squares[0]),
    }


def measure_latency(network, files, loaded, threads, rounds):
    for size in network.timed:
        timing.show_progress(f"{network.name}: timing {size} on {threads} thread(s)")
        batch = {key: timing.aligned(x) for key, x in read_batch(files.timed(size)).items()}
        contenders = [model.contender(name, batch) for name, model in loaded.items()]
        times = timing.measure(contenders, threads, rounds)
        yield {"model": network.name, "input": size, "threads": threads, "times": times}


def quality_row(record):
    return {
        "Model": record["model"],
        "Version": record["version"],
        "Metric": record["metric"],
        "Score": f"{record['score']:.2f}",
        "Bytes": f"{record['bytes']:,}",
    }


def is_correct(record):
    return (
        record["float_error"] < FLOAT_TOLERANCE
        and record["quantized_from_simulation"] < INDEPENDENT * record["simulation_from_float"]
    )


def check_row(record):
    return {
        "Model": record["model"],
        "Options": record["options"],
        "Float from framework": f"{record['float_error']:.1e}",
        "Simulation from float": f"{record['simulation_from_float']:.1e}",
        "Quantized from simulation": f"{record['quantized_from_simulation']:.1e}",
        "Outputs": "right" if is_correct(record) else "WRONG",
        "First result, s": f"{record['seconds']:.1f}",
        "Peak memory, MB": f"{record['peak_bytes'] / 1e6:,.0f}",
        "Over float size": f"{record['peak_bytes'] / record['float_bytes']:.2f}",
    }


def latency_row(record):
    seconds = {name: time["seconds"] for name, time in record["times"].items()}
    row = {"Model": record["model"], "Input": record["input"], "Threads": record["threads"]}
    row |= {name: f"{1e3 * time:.4g}" for name, time in seconds.items()}
    for title, group in (("Over ORT int8", "quantized"), ("Over ORT float", "float")):
        rivals = [seconds[name] for name in VERSIONS[group][1:] if name in seconds]
        if rivals and ours.QUANTIZED in seconds:
            row[title] = timing.verdict(min(rivals) / seconds[ours.QUANTIZED], 1)
    return row


def measure_network(network, args, quality, checks, latency):
    files = prepare(network, args)
    options = args.quantize or network.options
    wanted = [name for group in args.versions for name in VERSIONS[group]]
    available = {ours.FLOAT: files.model, **peer.versions(network, files)}
    timing.show_progress(f"{network.name}: quantizing and compiling")
    if not args.latency_only:
        first_input = files.timed(network.timed[0])
        available[ours.QUANTIZED], seconds, peak = ours.quantize_and_run(
            files, options, first_input
        )
    elif ours.QUANTIZED in wanted:
        available[ours.QUANTIZED] = ours.quantize_for_timing(files, options)
    models = {name: available[name] for name in wanted if name in available}

    for threads in args.threads:
        loaded = load(models, args.target, threads)
        latency += measure_latency(network, files, loaded, threads, args.rounds)
        if threads == args.threads[0] and not args.latency_only:
            quantized = models[ours.QUANTIZED]
            loaded[ours.SIMULATED] = ours.Library(quantized, args.target, threads, "--simulate")
            quality += measure_quality(network, files, models | {ours.SIMULATED: quantized}, loaded)
            record = {"model": network.name, "options": options, "seconds": seconds}
            record |= {"peak_bytes": peak, "float_bytes": files.model.stat().st_size}
            checks.append(record | compare_outputs(files, loaded))


def parse_arguments():
    parser = timing.make_parser(__doc__, rounds=15)
    parser.add_argument("--data", type=Path, help="the folder that holds sst-2 and wikitext-2")
    parser.add_argument("--cache", type=Path, help="for the exports; by default OUTPUT/models")
    parser.add_argument("--models", **timing.choices(NETWORKS))
    parser.add_argument("--versions", **timing.choices(VERSIONS))
    parser.add_argument("--latency-only", action="store_true")
    parser.add_argument("--quantize", metavar="OPTIONS", help="other options for --qopt-quantize")
    timing.add_contest_options(parser)
    args = parser.parse_args()
    args.cache = args.cache or args.output / "models"
    if set(args.versions) != set(VERSIONS) and not args.latency_only:
        parser.error("--versions needs --latency-only")
    for name in args.models:
        text = NETWORKS[name].text
        has_text = not text or (args.data and (args.data / text).is_dir())
        if not has_text and not (args.cache / name).exists():
            parser.error(f"{name} needs --data, a folder with {text} in it")
    return args


def main():
    args = parse_arguments()
    timing.prepare_process()
    quality, checks, latency = [], [], []
    for name in args.models:
        measure_network(NETWORKS[name], args, quality, checks, latency)

    versions = [f"ONNX Runtime {onnxruntime.__version__}"]
    for name, caption, row, records in (
        ("quality", "Quality, and the size of the model's file.", quality_row, quality),
        ("checks", "qopt's outputs, and its cost up to a first result.", check_row, checks),
        ("latency", "Milliseconds a call, and the speed of qopt quantized.", latency_row, latency),
    ):
        if records:
            table = list(map(row, records))
            timing.report(args.output, f"models-{name}", caption, table, records, versions)
    if not all(map(is_correct, checks)):
        sys.exit("error: some outputs are wrong")


if __name__ == "__main__":
    main()
