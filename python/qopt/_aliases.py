"""Gives a pass the paths that the text of MLIR's options cannot carry, by way of links."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from qopt._files import absolute, scratch


class Aliases:
    """Makes the links. `originals` has the path that each stands for, to mend messages with."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.originals: dict[str, str] = {}

    def carry(self, value: os.PathLike[str]) -> os.PathLike[str]:
        """Returns `value`, or another way to the same file if MLIR would change its text."""
        if _is_carried(os.fspath(value)):
            return value
        path = absolute(value)
        folder = self._stack.enter_context(scratch())
        if _is_carried(path.name):
            # Through a link to the folder, a pass can make the file too.
            link, target, alias = folder / "in", path.parent, folder / "in" / path.name
        elif path.exists():
            suffix = path.suffix if path.suffix[1:].isalnum() else ""
            link = alias = folder / f"file{suffix}"
            target = path
        else:
            return value  # The compiler says why it cannot take the name.
        link.symlink_to(target)
        self.originals[str(link)] = str(target)
        return alias


def _is_carried(text: str) -> bool:
    return text == text.strip(" \t\n\v\f\r") and not ("'" in text and '"' in text)


@contextmanager
def aliases() -> Iterator[Aliases]:
    with ExitStack() as stack:
        yield Aliases(stack)
