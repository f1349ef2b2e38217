"""Interleaved timing, and the options and tables that the benchmarks share."""

import argparse
import ctypes
import importlib
import json
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support import BIN_DIR

SLICE_SECONDS = 0.01


@dataclass
class Contender:
    """One way to do a job. Of the contenders that share a name, the fastest is reported."""

    name: str
    # Does the job the given number of times.
    repeat: Callable[[int], object]
    # Does the job once, and returns its results in a form that can be checked.
    results: Callable[[], object] | None = None
    variant: str = ""
    # The same call on next to no data. Its time is the cost of calling from Python.
    idle: Callable[[int], object] | None = None


def python_loop(function, *args):
    def repeat(count):
        for _ in range(count):
            function(*args)

    return repeat


def with_idle(contenders, tiny_contenders):
    """Gives each contender its twin on a tiny input, so that it is not charged for Python."""
    for contender, tiny in zip(contenders, tiny_contenders, strict=True):
        contender.idle = tiny.repeat
        yield contender


def aligned(array):
    """Copies an array to the start of a cache line."""
    array = np.asarray(array)
    buffer = np.empty(array.nbytes + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    copy = buffer[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def prepare_process():
    """Sets up the allocator and OpenMP. Call this before any library is loaded."""
    # With freed memory kept, a fresh result costs no page faults, like a preallocated one.
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, -1)
    # NumPy and qopt ask for huge pages for large buffers; PyTorch does only when told.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Workers spin between calls, but not for long into the next contender's turn.
    os.environ.setdefault("KMP_BLOCKTIME", "5")


def _wait_for_quiet():
    """Waits until the last contender's workers have stopped spinning, or for a second."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def _seconds(repeat, count):
    start = time.perf_counter()
    repeat(count)
    return (time.perf_counter() - start) / count


def _warm_up(repeat):
    """Calls until the heap stops growing. An aligned block may be reused only after several."""
    heap_end = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_ssize_t)(("sbrk", ctypes.CDLL(None)))
    for _ in range(32):
        before = heap_end(0)
        repeat(1)
        if heap_end(0) == before:
            return


def _slice_length(repeat):
    count = 1
    while (seconds := _seconds(repeat, count)) * count < SLICE_SECONDS / 4:
        count *= 4
    return max(1, round(SLICE_SECONDS / seconds))


def measure(contenders, threads, rounds):
    """Returns a record of the fastest contender of each name, with its median time for one job."""
    loops = [loop for c in contenders for loop in (c.repeat, c.idle) if loop]
    counts, samples = {}, {loop: [] for loop in loops}
    order = np.random.default_rng(0)
    for _ in range(rounds):
        for index in order.permutation(len(loops)):
            loop = loops[index]
            if threads > 1:
                _wait_for_quiet()
            _warm_up(loop)
            if loop not in counts:
                counts[loop] = _slice_length(loop)
            loop(counts[loop] // 4)  # refills the caches and wakes the workers
            samples[loop].append(_seconds(loop, counts[loop]))

    best = {}
    for contender in contenders:
        times = samples[contender.repeat]
        overhead = statistics.median(samples[contender.idle]) if contender.idle else 0.0
        median = statistics.median(times)
        low, high = np.percentile(times, [25, 75])
        record = {
            "variant": contender.variant,
            # Where the call dwarfs the work, their difference is noise.
            "seconds": max(median - overhead, median / 10),
            "call_overhead_seconds": overhead,
            "spread": (high - low) / median,
        }
        if contender.name not in best or record["seconds"] < best[contender.name]["seconds"]:
            best[contender.name] = record
    return best


def choices(options):
    """An argparse type and default for a comma-separated subset of `options`."""

    def parse(text):
        chosen = text.split(",")
        if unknown := [name for name in chosen if name not in options]:
            raise argparse.ArgumentTypeError(f"'{unknown[0]}' is not one of {', '.join(options)}")
        return chosen

    return {"type": parse, "default": list(options), "metavar": ",".join(options)}


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive number, got {text}")
    return int(text)


def make_parser(description, rounds=None):
    parser = argparse.ArgumentParser(description=description)
    if rounds:
        parser.add_argument("--rounds", type=positive, default=rounds, help="timings per median")
    parser.add_argument(
        "--output", type=Path, default=BIN_DIR.parent / "benchmarks", help="folder for the results"
    )
    return parser


def add_contest_options(parser, peers=()):
    parser.add_argument(
        "--threads", type=lambda text: [positive(n) for n in text.split(",")], default=[1, 2]
    )
    if peers:
        parser.add_argument("--peers", **choices(peers))
    parser.add_argument("--target", default="host", help="the CPU that qopt compiles for")


def cpu_name():
    info = Path("/proc/cpuinfo").read_text()
    fields = [re.search(rf"^{key}\s*: (.*)", info, re.M) for key in ("model name", "cpu family")]
    return f"{fields[0][1]} (family {fields[1][1]})" if all(fields) else platform.machine()


def verdict(ratio, target):
    return f"{ratio / target:.2f} {'met' if ratio >= target else 'MISSED'}"


def report(folder, name, caption, table, records, versions=()):
    """Prints a table (a list of dicts) as Markdown, and saves it beside the records as JSON."""
    columns = list(dict.fromkeys(column for row in table for column in row))
    cells = [columns, *([str(row.get(column, "")) for column in columns] for row in table)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells]
    setup = ", ".join([cpu_name(), *versions])
    text = "\n".join([f"{caption} {setup}.", "", *lines, ""])
    print(text)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(text)
    (folder / f"{name}.json").write_text(json.dumps({"setup": setup, "results": records}, indent=1))


def load_peers(names):
    """Imports the modules of those peers that are installed, and returns their versions too."""
    peers, versions = [], []
    for name in names:
        try:
            peer = importlib.import_module(f"peer_{name}")
            versions.append(peer.version())
            peers.append(peer)
        except ImportError as error:
            print(f"skipping {name}: {error}; see `tools/dev bench install-peers`", file=sys.stderr)
    return peers, versions


def show_progress(text):
    if sys.stderr.isatty():
        print(f"\x1b[K{text}", end="\r", file=sys.stderr, flush=True)
