"""Writes docs/reference from the TableGen records of the dialect and the passes.

mlir-tblgen's own pages give no defaults, repeat shared options for each pass, and describe
attributes by their C++ types, so this formats the records itself.
"""

import argparse
import json
import re
import subprocess
import textwrap
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "<!-- `tools/dev docs` generates this page from the .td files in include/qopt. -->"

# The sections of the page on passes, and the file of include/qopt that declares each.
PASS_SECTIONS = {
    "Quantizing": "Transforms/Passes.td",
    "Planning": "Planner/Passes.td",
    "Analyses": "Analysis/Passes.td",
    "Reports": "Report/Passes.td",
    "Conversions": "Conversion/Passes.td",
    "Stages of the CPU pipeline": "Codegen/Passes.td",
    "Stages of the GPU pipeline": "Codegen/GPUPasses.td",
}
# Lists of options that several passes take, which the page gives once. They do not overlap.
SHARED_OPTIONS = {
    "Options for planning": "!listremove(QOpt_PlannerOptions, QOpt_ModelRunnerOptions)",
    "Options for assumed schemes": "[QOpt_WeightsOption, QOpt_PlanOption] # QOpt_ActivationOptions",
    "Options for running the model": "QOpt_ModelRunnerOptions",
    "Options for sharding": "QOpt_ShardOptions",
}
PASSES_INTRODUCTION = """\
Every pass runs on `builtin.module`. Options go in one argument, with spaces between them and commas
within a list: `--qopt-quantize="weights=f16 exclude=fc1,fc2"`. A value with spaces needs
[quotes of its own](../data.md#text-names-and-paths). `--qopt-cpu-pipeline` and
`--qopt-gpu-pipeline` run the stages of code generation, and are described with the [CPU](../cpu.md)
and the [GPU](../gpu.md)."""

Record = dict[str, Any]


class Records:
    """The records of some .td files of include/qopt, and of `extra` TableGen text after them."""

    def __init__(self, files: list[str], extra: str = "") -> None:
        prefix = Path(subprocess.check_output(["llvm-config-22", "--prefix"], text=True).strip())
        command = [str(prefix / "bin/llvm-tblgen"), "--dump-json"]
        command += [f"-I={folder / 'include'}" for folder in (ROOT, prefix)]
        source = "".join(f'include "qopt/{file}"\n' for file in files) + extra
        self.all = json.loads(subprocess.check_output(command, input=source, text=True))

    def of_class(self, name: str) -> list[Record]:
        """Returns the records of a class, by file and in the order they are written."""

        def place(record: Record) -> tuple[str, int]:
            file, line = record["!locs"][-1].rsplit(":", 1)
            return file, int(line)

        return sorted((self.all[key] for key in self.all["!instanceof"][name]), key=place)

    def resolve(self, reference: Record) -> Record:
        record: Record = self.all[reference["def"]]
        return record

    def fields(self, dag: Record) -> str:
        """Lists the named parts of a dag, with the optional ones in brackets."""
        names = []
        for kind, name in dag["args"]:
            classes = self.resolve(kind)["!superclasses"] if isinstance(kind, dict) else []
            optional = {"Optional", "OptionalAttr", "OptionalParameter"} & set(classes)
            names.append(f"[`{name}`]" if optional else f"`{name}`")
        return ", ".join(names)


def link(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return f"[{heading}](#{anchor})"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])


def description(record: Record) -> str:
    return textwrap.dedent(record["description"]).strip()


def entry(heading: str, record: Record) -> list[str]:
    return [f"### {heading}", f"{record['summary']}.", description(record)]


def dialect_page() -> list[str]:
    records = Records(["Dialect/QOptOps.td", "Dialect/AllAttributes.td"])
    ops = {f"`qopt.{op['opName']}`": op for op in records.of_class("QOpt_Op")}
    parts = ["# The `qopt` dialect", description(records.all["QOpt_Dialect"]), "## Ops"]
    rows = [
        [link(name), records.fields(op["arguments"]), records.fields(op["results"])]
        for name, op in ops.items()
    ]
    parts.append(table(["Op", "Operands and attributes", "Results"], rows))
    parts.append("Brackets mark what is optional. The verifiers check the numbered rules.")
    for name, op in ops.items():
        parts += entry(name, op)
    parts.append("## Attributes")
    for attribute in records.of_class("QOpt_Attr"):
        parts += entry(f"`#qopt.{attribute['mnemonic']}`", attribute)
        if "struct(params)" in (attribute["assemblyFormat"] or ""):
            parts.append(f"Fields: {records.fields(attribute['parameters'])}.")
    return parts


def option_row(option: Record) -> list[str]:
    is_list = "ListOption" in option["!superclasses"]
    default = option["defaultValue"].strip('"')
    # A description says what an unset option stands for.
    if "by default" in option["description"]:
        default = ""
    name = f"`{option['argument']}`" + (" (list)" if is_list else "")
    return [name, default and f"`{default}`", option["description"]]


def shared_options() -> dict[str, list[list[str]]]:
    lists = [f'def "{title}" {{ list<Option> all = {v}; }}' for title, v in SHARED_OPTIONS.items()]
    records = Records(["Analysis/PassOptions.td", "Planner/Passes.td"], "".join(lists))
    return {
        title: [option_row(records.resolve(option)) for option in records.all[title]["all"]]
        for title in SHARED_OPTIONS
    }


def passes_page() -> list[str]:
    header = ["Option", "Default", "Meaning"]
    index, body, shared = [], [], shared_options()
    for section, file in PASS_SECTIONS.items():
        records = Records([file])
        body.append(f"## {section}")
        for record in records.of_class("PassBase"):
            heading = f"`--{record['argument']}`"
            index.append([link(heading), record["summary"]])
            body += entry(heading, record)
            rows = [option_row(records.resolve(option)) for option in record["options"]]
            taken = [title for title in shared if all(row in rows for row in shared[title])]
            if taken:
                body.append(f"Takes: {'; '.join(map(link, taken))}.")
            if own := [row for row in rows if not any(row in shared[title] for title in taken)]:
                body.append(table(header, own))
    for title, rows in shared.items():
        body += [f"## {title}", table(header, rows)]
    return ["# Passes", PASSES_INTRODUCTION, table(["Pass", "Summary"], index), *body]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "docs/reference", metavar="FOLDER")
    folder = parser.parse_args().output
    for name, parts in {"dialect.md": dialect_page(), "passes.md": passes_page()}.items():
        (folder / name).write_text("\n\n".join(filter(None, [NOTICE, *parts])) + "\n")


if __name__ == "__main__":
    main()
