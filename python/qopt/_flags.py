"""The flags of the `qopt` command."""

import argparse
import re
from pathlib import Path
from typing import Any, NoReturn

from qopt._errors import suggest
from qopt._library import get_version

# The flags of `quantize` that ask for the planner, and those that choose for it.
BUDGET_FLAGS = (
    "max_bytes",
    "max_drop",
    "max_latency",
    "criteria",
    "metric",
    "candidates",
    "pin",
    "eval_data",
    "labels",
)
SCHEME_FLAGS = ("weights", "activations", "activation_scheme", "plan")
_MODES = ("none", "dynamic", "static")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if choice := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            message += suggest([choice[1]], re.findall(r"[\w-]+", choice[2]))
        hint = "" if message.endswith("?") else f"; see '{self.prog} --help'"
        self.exit(2, f"qopt: error: {message}{hint}\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuses unknown flags here, where the flags of the command are known."""
        namespace, unknown = super().parse_known_args(args, namespace)
        if unknown:
            given = [word.split("=")[0] for word in unknown if word.startswith("-")]
            hint = suggest(given, re.findall(r"--[\w-]+", self.format_help()))
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return namespace, unknown


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"qopt {get_version()}")
        parser.exit()


def _shape(text: str) -> tuple[str, list[int]]:
    if not (match := re.fullmatch(r"(.+)=([0-9]+(?:x[0-9]+)*)", text)):
        raise argparse.ArgumentTypeError(f"expected a shape such as x=1x3x224x224, got {text!r}")
    return match[1], [int(extent) for extent in match[2].split("x")]


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _one_of(*words: str) -> dict[str, Any]:
    """The arguments of `add_argument` for a flag that takes one of `words`, in any letter case."""

    def read(text: str) -> str:
        if text.lower() not in words:
            message = f"expected one of {', '.join(words)}, got {text!r}{suggest([text], words)}"
            raise argparse.ArgumentTypeError(message)
        return text.lower()

    return {"type": read, "choices": words}


def _add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a .onnx file, MLIR, or a folder from 'qopt quantize'")
    add("--entry", metavar="NAME", help="the function of an MLIR model (default: main)")
    add("--shape", type=_shape, action="append", metavar="INPUT=1x8", help="fix an ONNX input")


def _add_samples(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    add = parser.add_argument_group("samples").add_argument
    add("--data", type=Path, required=required, metavar="FILE", help="a .npy, .npz or folder")
    add("--labels", metavar="FILE", help="their classes: a file, or an array of the .npz")
    add("--mask", metavar="INPUT", help="the input that is zero at padding")
    add("--batch", type=int, metavar="N", help="samples in a call (default: 32)")


def _add_schemes(parser: argparse.ArgumentParser, title: str) -> None:
    add = parser.add_argument_group(title).add_argument
    add("--weights", metavar="SCHEME", help="(default: i8-symmetric-channel)")
    add("--activations", **_one_of(*_MODES), help="(default: none)")
    add("--activation-scheme", metavar="SCHEME", help="(default: 8 bits)")
    add("--plan", type=Path, metavar="FILE", help="a plan.json, with a scheme for each layer")


def _add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", help="host (the default), reference, vulkan or cuda")
    parser.add_argument("--threads", type=int, metavar="N", help="(default: one on each core)")


def _add_outputs(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, action="append", default=[], metavar="FILE", help=text
    )


def _add_quantize(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="where to write")
    add("--library", action="store_true", help="also write a shared library and its C header")
    add("--algorithm", metavar="STEPS", help="how codes are chosen, as in gptq or awq+gptq")
    add("--include", action="append", metavar="GLOB", help="quantize only these layers")
    add("--exclude", action="append", metavar="GLOB", help="leave these layers in float")
    _add_samples(parser)
    add = parser.add_argument_group("budgets, within which qopt chooses the schemes").add_argument
    add("--max-bytes", metavar="SIZE", help="as in 80M, 64MiB, or 25%% of float")
    add("--max-drop", metavar="DROP", help="absolute as 1pt, or relative as 1%%")
    add("--max-latency", metavar="TIME", help="of one call on this machine, as in 20ms")
    add("--criteria", **_one_of("accuracy", "size", "speed"), help="what to make best")
    add("--metric", help="accuracy, agreement, relative_error or perplexity")
    add("--candidates", type=_words, metavar="A,B", help="the schemes to choose among")
    add("--pin", action="append", metavar="GLOB=SCHEME", help="fix the choice for some layers")
    add("--eval-data", type=Path, metavar="FILE", help="samples that check the plan")
    _add_schemes(parser, "schemes that you choose")


def _add_analyze(parser: argparse.ArgumentParser) -> None:
    _add_outputs(parser, "also write a .html, .json, .csv or .txt file")
    parser.add_argument(
        "--reference", type=Path, metavar="MODEL", help="the float model of a quantized one"
    )
    _add_samples(parser)
    _add_schemes(parser, "schemes to assume for float layers")


def _add_compare(parser: argparse.ArgumentParser) -> None:
    _add_outputs(parser, "also write a .json, .csv or .txt file")
    add = parser.add_argument
    add("--schemes", type=_words, metavar="A,B", help="(default: the ten named ones)")
    add("--activations", **_one_of(*_MODES), help="(default: none)")
    add("--calibration-data", type=Path, metavar="FILE", help="samples for static activations")
    add("--criteria", help="speed (the default), accuracy or size")
    add("--iterations", type=int, metavar="N", help="timed calls (default: 100)")
    _add_target(parser)
    _add_samples(parser, required=True)


def _add_run(parser: argparse.ArgumentParser) -> None:
    text = "a .npy file for each input, or one .npz file for all"
    parser.add_argument(
        "-i", "--input", type=Path, action="append", default=[], metavar="FILE", help=text
    )
    _add_outputs(parser, "a .npy file for each result, or one .npz file; by default, print")
    _add_target(parser)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="qopt", description="Post-training quantization.", allow_abbrev=False)
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_flags, summary in (
        ("quantize", _add_quantize, "quantize a model, within budgets or as you choose"),
        ("analyze", _add_analyze, "tell each layer's size, speed and sensitivity"),
        ("compare", _add_compare, "measure a model under several schemes"),
        ("run", _add_run, "run a model on NumPy files"),
    ):
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        _add_model(command)
        add_flags(command)
    return parser
