"""Progress bars, for terminals and notebooks."""

import os
import sys
import warnings
from typing import Any, Self

# Work that ends sooner shows no bar.
_DELAY_SECONDS = 0.5


def _is_wanted() -> bool:
    if choice := os.environ.get("QOPT_PROGRESS"):
        return choice != "0"
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return "ipykernel" in sys.modules or (is_terminal and os.environ.get("TERM") != "dumb")


class Bar:
    """A bar that is erased when it closes. A total of None is unknown."""

    def __init__(self, title: str, total: int | None) -> None:
        self._bar: Any = None
        if _is_wanted():
            with warnings.catch_warnings():
                # In a notebook without ipywidgets, tqdm warns and then draws text.
                warnings.simplefilter("ignore")
                from tqdm.auto import tqdm
            self._bar = tqdm(desc=title, total=total, leave=False, delay=_DELAY_SECONDS, miniters=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def advance(self, steps: int = 1) -> None:
        if self._bar is not None:
            self._bar.update(steps)

    def move_to(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
