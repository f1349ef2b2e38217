"""Runs shards on any executor, and sends files only to the workers that lack them.

An executor can neither list its workers nor address one. So a shard is sent without its files,
and a worker that lacks them says so. Each such worker earns one delivery, a task that only
stores them. Deliveries may land elsewhere, so there are at most as many as shards; after that a
shard takes its files along.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from pathlib import Path

from qopt._errors import Error
from qopt._worker import Outcome, Shard, Stop, Task, run_task

MAX_ATTEMPTS = 3


class Dispatch:
    """One run of `shards`, whose files are in `archives` by digest."""

    def __init__(
        self, executor: Executor, shards: Sequence[Shard], archives: Mapping[str, Path]
    ) -> None:
        self._executor, self._shards, self._archives = executor, shards, archives
        self._contents: dict[str, bytes] = {}
        self._stop = Stop()
        self._clock = itertools.count()
        # The time when each task was submitted, and its shard unless it is a delivery.
        self._running: dict[Future[Outcome], tuple[int, int | None]] = {}
        self._waiting = list(range(len(shards)))
        self._results: dict[int, bytes] = {}
        self._losses: Counter[int] = Counter()
        self._deliveries_left = len(shards)
        # The workers for which a delivery is under way, and when others got theirs.
        self._asking: set[str] = set()
        self._supplied: dict[str, int] = {}

    def run(self, on_result: Callable[[], object]) -> list[bytes]:
        """Returns the result of each shard. An exception, or Ctrl-C, cancels the rest."""
        try:
            while len(self._results) < len(self._shards):
                if not self._is_delivering():
                    self._asking.clear()
                    self._release()
                done, _ = wait(self._running, return_when=FIRST_COMPLETED)
                before = len(self._results)
                for future in [future for future in self._running if future in done]:
                    self._collect(future)
                for _ in range(before, len(self._results)):
                    on_result()
        finally:
            for future in self._running:
                future.cancel()
            self._stop.event.set()
        return [self._results[index] for index in range(len(self._shards))]

    def _is_delivering(self) -> bool:
        return any(index is None for _, index in self._running.values())

    def _submit(self, index: int | None, digests: Iterable[str] = ()) -> None:
        archives = {}
        for digest in digests:
            if digest not in self._contents:
                self._contents[digest] = self._archives[digest].read_bytes()
            archives[digest] = self._contents[digest]
        task = Task(archives, None if index is None else self._shards[index], self._stop)
        try:
            future = self._executor.submit(run_task, task)
        except RuntimeError as error:
            raise Error(f"the executor takes no more shards: {error}") from error
        self._running[future] = next(self._clock), index

    def _release(self) -> None:
        while self._waiting:
            self._submit(self._waiting.pop(0))

    def _collect(self, future: Future[Outcome]) -> None:
        submitted, index = self._running.pop(future)
        # A worker's own Ctrl-C comes as its task's exception, and is a loss like any other.
        if future.cancelled() or future.exception():
            if index is not None:
                self._retry(index, None if future.cancelled() else future.exception())
            return
        outcome = future.result()
        if index is None:
            self._asking.discard(outcome.worker)
            self._supplied[outcome.worker] = next(self._clock)
        elif outcome.refusal:
            outcome.refusal.add_note(f"in shard {self._name(index)}")
            raise outcome.refusal
        elif outcome.missing:
            self._supply(outcome, index, submitted)
            return
        else:
            self._results[index] = outcome.result
        # That worker is free and has the files.
        self._release()

    def _supply(self, outcome: Outcome, index: int, submitted: int) -> None:
        worker = outcome.worker
        if worker in self._asking or submitted < self._supplied.get(worker, 0):
            self._waiting.append(index)
        elif self._deliveries_left:
            self._deliveries_left -= 1
            self._asking.add(worker)
            self._waiting.append(index)
            self._submit(None, outcome.missing)
        else:
            self._submit(index, self._shards[index].digests)

    def _retry(self, index: int, cause: BaseException | None) -> None:
        self._losses[index] += 1
        if self._losses[index] == MAX_ATTEMPTS:
            reason = f"{type(cause).__name__}: {cause}" if cause else "it was cancelled"
            raise Error(
                f"shard {self._name(index)} was lost {MAX_ATTEMPTS} times; the last time, {reason}"
            ) from cause
        self._submit(index)

    def _name(self, index: int) -> str:
        return f"{index + 1}/{len(self._shards)}"
