"""Runs many functions of any IR in one compiled module: under the checked allocator, or on
a GPU.
"""

import io
import re
from dataclasses import dataclass

import numpy as np
import pytest

from engines import call_compiled, where_runnable, words
from support import opt, run

VECTOR_ENGINES = ("host", "baseline", "avx2", "avx512", "neon", "neon-dot")


@dataclass(frozen=True)
class Program:
    """A function @main, and for each call its inputs and the results that it must give.

    A result may be off by `tolerance` times the largest finite magnitude that it should hold.
    """

    text: str
    calls: list[tuple[list[np.ndarray], list[np.ndarray]]]
    tolerance: float = 0


def on_vector_engines(test):
    return pytest.mark.parametrize("engine", where_runnable(*VECTOR_ENGINES))(test)


def share(names, engine, parts):
    """One in every `parts` names. Engines that follow each other cover them all."""
    return list(names)[VECTOR_ENGINES.index(engine) % parts :: parts]


def _requests(programs):
    for index, program in enumerate(programs):
        for inputs, results in program.calls:
            yield words(index, len(inputs), len(results))
            for array in inputs:
                yield words(array.itemsize, array.ndim, *array.shape) + array.tobytes()
            for array in results:
                yield words(array.itemsize, array.ndim)


def _call_on_gpu(text, programs, target):
    """Makes every call from one entry point, and replies as `call_compiled` does."""
    arguments, arrays, lines, results = [], [], [], []
    for index, program in enumerate(programs):
        signature = re.search(r"@main(\(.*?\)) *->(.*?){", program.text, re.S).groups()
        takes, gives = (re.findall("tensor<.*?>", side) for side in signature)
        for inputs, _ in program.calls:
            operands = [f"%in{len(arrays) + k}" for k in range(len(takes))]
            names = [f"%out{len(results) + k}" for k in range(len(gives))]
            lines.append(
                f"{', '.join(names)} = call @case{index}({', '.join(operands)})"
                f" : ({', '.join(takes)}) -> ({', '.join(gives)})"
            )
            arguments += [f"{name}: {kind}" for name, kind in zip(operands, takes, strict=True)]
            arrays += [a.view(f"u{a.itemsize}") if a.dtype.kind == "V" else a for a in inputs]
            results += gives
    types = ", ".join(results)
    lines.append(f"return {', '.join(f'%out{k}' for k in range(len(results)))} : {types}\n}}")
    text += "\n".join([f"func.func @main({', '.join(arguments)}) -> ({types}) {{", *lines])
    got = run(text, *arrays, results=len(results), target=target)
    return io.BytesIO(b"".join(words(*array.shape) + array.tobytes() for array in got))


def _mismatch(replies, want, tolerance):
    shape = np.frombuffer(replies.read(8 * want.ndim), np.int64)
    got = np.frombuffer(replies.read(want.itemsize * int(shape.prod())), want.dtype).reshape(shape)
    if got.shape != want.shape:
        return f"shape {got.shape}, not {want.shape}"
    same = got == want
    if want.dtype.kind not in "biu":
        got, want = got.astype(np.float64), want.astype(np.float64)
        largest = np.abs(want[np.isfinite(want)]).max(initial=0)
        same = np.isclose(got, want, rtol=0, atol=tolerance * largest, equal_nan=True)
    if same.all():
        return None
    at = tuple(np.argwhere(~same)[0].tolist())
    return f"{np.sum(~same)} of {want.shape} differ; at {at}, {got[at]} is not {want[at]}"


def find_problems(programs, engine, threads, passes):
    """What is wrong with each program. A module that fails as a whole is halved."""
    text = "".join(
        each.text.replace("@main", f"@case{index}") for index, each in enumerate(programs.values())
    )
    try:
        if passes:
            text = opt(text, *passes)
        if engine in (*VECTOR_ENGINES, "reference"):
            requests = _requests(programs.values())
            replies = call_compiled(text, len(programs), requests, engine, threads)
        else:
            replies = _call_on_gpu(text, programs.values(), engine)
    except AssertionError as error:
        items = list(programs.items())
        halves = [items[: len(items) // 2], items[len(items) // 2 :]] if len(items) > 1 else []
        found = [
            line for half in halves for line in find_problems(dict(half), engine, threads, passes)
        ]
        return found or [f"{', '.join(programs)}: {str(error)[:700]}"]
    return [
        f"{name}: {problem}"
        for name, program in programs.items()
        for _, results in program.calls
        for want in results
        if (problem := _mismatch(replies, want, program.tolerance))
    ]


def check_programs(programs, engine, threads=2, passes=()):
    """Requires the right results from each of a dictionary of named programs, after `passes`."""
    if problems := find_problems(programs, engine, threads, passes):
        pytest.fail("\n".join(problems), pytrace=False)
