"""Names each op, attribute, field and enum case of the dialect that frozen IR does not use.

Usage: check_coverage.py RECORDS.json... < IR

The records come from `llvm-tblgen --dump-json`, and the IR is in generic form.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def list_uses(records: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields each thing that the records define, and a pattern that matches a use of it."""

    def instances(kind: str) -> list[Any]:
        return [records[name] for name in records["!instanceof"].get(kind, [])]

    for op in instances("QOpt_Op"):
        name = f"qopt.{op['opName']}"
        yield name, f'"{name}"'
        for kind, argument in op["arguments"]["args"]:
            if "Attr" in records[kind["def"]]["!superclasses"]:
                yield f"{argument} of {name}", rf'"{name}".* <\{{.*\b{argument} = '
    for attribute in instances("QOpt_Attr"):
        name = f"#qopt.{attribute['mnemonic']}"
        yield name, f"{name}<"
        if "struct(params)" in (attribute["assemblyFormat"] or ""):
            # A nested attribute is printed without its name, after a key that is its mnemonic.
            start = rf"({name}|\b{attribute['mnemonic']} = )"
            for _, field in attribute["parameters"]["args"]:
                yield f"{field} of {name}", rf"{start}<.*\b{field} = "
    for enum in instances("QOpt_AnnotationEnum"):
        key = enum["className"].lower()
        for case in enum["enumerants"]:
            use = f"{key} = {records[case['def']]['str']}"
            yield use, rf"\b{use}\b"


def main() -> None:
    ir = sys.stdin.read()
    uses = dict(
        use for path in sys.argv[1:] for use in list_uses(json.loads(Path(path).read_text()))
    )
    missing = [name for name, pattern in uses.items() if not re.search(pattern, ir)]
    for name in missing:
        print(f"no frozen file uses {name}")
    sys.exit(bool(missing))


if __name__ == "__main__":
    main()
