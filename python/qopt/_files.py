"""Temporary folders, and files that are written whole or not at all."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+")


def absolute(path: StrPath) -> Path:
    """The compiler would take `-` for a standard stream, and some other names for an array's."""
    return Path(path).absolute()


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """Makes a temporary folder. An interrupted call may still be writing when it is removed."""
    prefix = ".qopt-" if parent else "qopt-"
    try:
        folder = tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, parent and str(parent)) from None
    with folder as name:
        yield absolute(name)


@contextmanager
def staged(paths: Sequence[StrPath]) -> Iterator[list[Path]]:
    """Yields a place to write each of `paths`, and moves the files there if nothing fails.

    A device or a pipe is its own place, and a descriptor such as /dev/stdout is appended to. A
    place where nothing was written changes nothing.
    """
    with ExitStack() as stack:
        places, moves, appends = [], {}, []
        for path in map(absolute, paths):
            if path.is_dir():
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
            if _DESCRIPTOR.fullmatch(str(path)):
                places.append(stack.enter_context(scratch()) / path.name)
                appends.append((places[-1], path))
                continue
            if path.exists() and not path.is_file():
                places.append(path)
                continue
            target = path.resolve()
            if target in moves:
                raise ValueError(f"'{path}' is given for more than one output")
            moves[target] = stack.enter_context(scratch(target.parent)) / path.name
            places.append(moves[target])
        yield places
        for place, path in appends:
            if place.exists():
                with place.open("rb") as source, path.open("ab") as stream:
                    shutil.copyfileobj(source, stream)
        for target, place in moves.items():
            if place.exists():
                if target.exists():
                    shutil.copymode(target, place)
                place.replace(target)


def write_text(path: StrPath, text: str) -> None:
    with staged([path]) as (place,):
        place.write_bytes(text.encode())
