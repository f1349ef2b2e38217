"""Checks that a new JSON or CSV file has everything that a frozen one has.

Usage: check_contains.py FROZEN NEW [--ignore KEY...] [--types]
"""

import argparse
import csv
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def load(path: Path) -> Any:
    text = path.read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines())) if path.suffix == ".csv" else json.loads(text)


def get_kind(value: Any) -> str:
    return "number" if type(value) in (int, float) else type(value).__name__


def compare_values(old: Any, new: Any, ignored: list[str], path: str = "") -> Iterator[str]:
    """Yields each difference, other than a key that only `new` has."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{path}/{key} is gone"
            elif key.rpartition(".")[2] not in ignored:
                yield from compare_values(value, new[key], ignored, f"{path}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from compare_values(before, after, ignored, f"{path}/{index}")
    elif not (
        math.isclose(old, new, rel_tol=1e-12)
        if get_kind(old) == get_kind(new) == "number"
        else old == new
    ):
        yield f"{path} was {old}, and is {new}"


def list_keys(value: Any, path: str = "") -> Iterator[str]:
    """Yields the path of every value, and its type unless it is null. List items share a path."""
    yield path
    if value is not None:
        yield f"{path} ({get_kind(value)})"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from list_keys(member, f"{path}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from list_keys(item, f"{path}/*")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("frozen", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--ignore", nargs="+", default=[], help="keys whose values may change")
    parser.add_argument("--types", action="store_true", help="compare keys and types only")
    args = parser.parse_args()
    old, new = load(args.frozen), load(args.new)
    if args.types:
        faults = [f"{key} is gone" for key in sorted({*list_keys(old)} - {*list_keys(new)})]
    else:
        faults = list(compare_values(old, new, args.ignore))
    for fault in faults:
        print(fault)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
