"""Runs the fenced blocks of a page of the manual in order, as a reader would.

`sh` blocks run in bash and keep their folder and exported variables. `python` blocks share one
interpreter. A block whose paragraph says "save it as `NAME`" is written to that file instead.
Other blocks are left alone. A comment on a line before a block, which readers do not see, adds:

    <!-- skip: REASON -->  the block does not run
    <!-- save: NAME -->    the block is written to a file
    <!-- fails -->         the block must fail
    <!-- output -->        the block shows what the last one that ran printed, on either stream

Each line of shown output must be a printed line, in order. Spacing is ignored, and `...` stands
for any text.

A page is named by its path from docs/. `page.md#anchor` names one section, with its subsections.
"""

import contextlib
import itertools
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import BIN_DIR, ROOT, TIMEOUT

FENCE = re.compile(r"^( *)(`{3,})(\S*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)
HEADING = re.compile(r"^(#+) (.*)$", re.MULTILINE)
DIRECTIVE = re.compile(r"<!--\s*(\w+):?\s*([^\n]*?)\s*-->\Z")
SAVE_AS = re.compile(r"\b[Ss]ave\s[^.`]*?\bas\s+`([^`]+)`")

# Reads a request from each line of a pipe, and answers on another whether the code ran.
INTERPRETER = """
def serve():
    import json, os, sys, traceback
    requests, replies = open(int(sys.argv.pop(1))), open(int(sys.argv.pop(1)), "w")
    for line in requests:
        code, name, folder, variables = json.loads(line)
        os.chdir(folder)
        os.environ.update(variables)
        try:
            exec(compile(code, name, "exec"), globals())
            status = 0
        except BaseException:
            traceback.print_exc()
            status = 1
        print(status, file=replies, flush=True)
globals().pop("serve")()
"""


@dataclass
class Block:
    where: str
    language: str
    text: str
    action: str  # run, fails, output, save, skip, or show for a listing
    argument: str = ""


def without_blocks(text):
    """Blanks the fenced blocks, and keeps all else in its place."""
    return FENCE.sub(lambda match: re.sub(".", " ", match[0]), text)


def find_sections(text):
    """Returns the range of the text under each heading, by the anchor that GitHub gives it."""
    headings = list(HEADING.finditer(without_blocks(text)))
    sections = {}
    for index, heading in enumerate(headings):
        base = re.sub(r"[^\w -]", "", heading[2]).lower().replace(" ", "-")
        anchors = itertools.chain([base], (f"{base}-{n}" for n in itertools.count(1)))
        anchor = next(anchor for anchor in anchors if anchor not in sections)
        ends = (other.start() for other in headings[index + 1 :] if other[1] <= heading[1])
        sections[anchor] = range(heading.start(), next(ends, len(text)))
    return sections


def read_blocks(page):
    """Returns the blocks of a page or a section."""
    name, _, anchor = str(page).partition("#")
    path = ROOT / "docs" / name
    text = path.read_text()
    section = find_sections(text)[anchor] if anchor else range(len(text))
    blocks, start = [], section.start
    for match in FENCE.finditer(text, section.start, section.stop):
        indent, _, language, body = match.groups()
        body = "".join(line.removeprefix(indent) for line in body.splitlines(keepends=True))
        line = text.count("\n", 0, match.start()) + 1
        block = Block(f"{path.name}:{line}", language, body, "show")
        before = text[start : match.start()].rstrip()
        start = match.end()
        if directive := DIRECTIVE.search(before):
            block.action, block.argument = directive.groups()
            assert block.action in ("skip", "save", "fails", "output"), (
                f"{block.where}: unknown directive '{block.action}'"
            )
            assert block.argument or block.action != "skip", f"{block.where}: skip needs a reason"
        elif names := SAVE_AS.findall(before.rsplit("\n\n", 1)[-1]):
            block.action, block.argument = "save", names[-1]
        elif language in ("sh", "python"):
            block.action = "run"
        blocks.append(block)
    return blocks


def check_output(block, printed):
    lines = iter("".join(line.split()) for line in printed.splitlines())
    for shown in block.text.splitlines():
        parts = "".join(shown.split()).split("...")
        if any(parts):
            pattern = re.compile(".*".join(map(re.escape, parts)))
            assert any(map(pattern.fullmatch, lines)), (
                f"{block.where} shows a line that was not printed there:\n{shown}\n"
                f"The output was:\n{printed[-6000:]}"
            )


def tool_environment():
    """Returns this process's variables, with our tools, this Python and LLVM's tools on PATH."""
    llvm = subprocess.check_output(["llvm-config-22", "--bindir"], text=True).strip()
    path = [str(BIN_DIR), str(Path(sys.executable).parent), llvm, os.environ["PATH"]]
    return {**os.environ, "PATH": os.pathsep.join(path), "PYTHONPATH": str(ROOT / "python")}


class Terminal:
    """The state that the blocks of a page share. Leaving it ends all that they started."""

    def __init__(self, folder, variables, timeout):
        self.folder, self.variables, self.timeout = Path(folder), variables, timeout
        self.cleanup = contextlib.ExitStack()
        self.scratch = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.log = self.cleanup.enter_context((self.scratch / "log").open("ab"))
        self.requests = self.replies = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def start(self, command, **options):
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=self.log,
            start_new_session=True,
            **options,
        )

        @self.cleanup.callback
        def stop():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

        return process

    def run_shell(self, block):
        state = self.scratch / "state"
        script = f'{block.text}\nenv -0 >"$1"'
        process = self.start(["bash", "-eo", "pipefail", "-c", script, block.where, state])
        if process.wait(self.timeout) != 0:
            return False
        self.variables = dict(entry.split("=", 1) for entry in state.read_text().split("\0")[:-1])
        self.folder = Path(self.variables["PWD"])
        return True

    def run_python(self, block):
        if not self.requests:
            (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
            theirs = (their_input, their_output)
            self.start(["python3", "-uc", INTERPRETER, *map(str, theirs)], pass_fds=theirs)
            for end in theirs:
                os.close(end)
            self.requests = self.cleanup.enter_context(os.fdopen(requests, "w"))
            self.replies = self.cleanup.enter_context(os.fdopen(replies))
        request = [block.text, block.where, str(self.folder), self.variables]
        print(json.dumps(request), file=self.requests, flush=True)
        assert select.select([self.replies], [], [], self.timeout)[0], f"{block.where} hangs"
        return self.replies.readline() == "0\n"

    def run(self, block):
        """Runs a block, checks that it succeeds or fails as it should, and returns its output."""
        log = self.scratch / "log"
        start = log.stat().st_size
        succeeded = {"sh": self.run_shell, "python": self.run_python}[block.language](block)
        printed = log.read_bytes()[start:].decode(errors="replace")
        assert succeeded == (block.action == "run"), (
            f"{block.where} {'did not fail' if succeeded else 'failed'}:\n"
            f"{block.text}The output was:\n{printed[-6000:]}"
        )
        assert "No analysis has results" not in printed, f"{block.where} prints an empty report"
        return printed


def run_blocks(blocks, folder, env=None, timeout=TIMEOUT):
    """Runs blocks in `folder`, and returns what each one that ran printed.

    `env` changes the variables of `tool_environment`; a value of None removes one.
    """
    variables = {**tool_environment(), **(env or {})}
    variables = {name: str(value) for name, value in variables.items() if value is not None}
    outputs = []
    with Terminal(folder, variables, timeout) as terminal:
        for block in blocks:
            if block.action == "save":
                path = terminal.folder / block.argument
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(block.text)
            elif block.action == "output":
                assert outputs, f"{block.where} shows output, but nothing has run"
                check_output(block, outputs[-1])
            elif block.action in ("run", "fails"):
                outputs.append(terminal.run(block))
    return outputs


def run_page(page, folder, env=None, timeout=TIMEOUT):
    """Runs a page or a section. test_manual.py leaves out the ones that a test names here."""
    outputs = run_blocks(read_blocks(page), folder, env, timeout)
    assert outputs, f"{page} has no block that runs"
    return outputs
