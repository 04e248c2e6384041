"""Steps that depend on the frame before, on several lanes at once, with results in order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, TypeVar

from edgeyolo.core import forks
from edgeyolo.runtime.worker import Worker
from edgeyolo.sources import Frame

R = TypeVar("R")
Step = Callable[[Worker, Frame], R]

_CHAIN_BYTES = 90e6
"""Chains run side by side only if whole chains are read ahead. So the frames of one should take no more than this."""
_SHORTEST_CHAIN, _MOST_LONG_CHAINS = 6, 5
_CHAINS_A_LANE = 3
"""Short chains differ in cost, so several wait for each lane."""
_AT_ONCE = 8
"""While many frames wait, the caller sleeps until so many more have their results."""


@dataclass(frozen=True)
class _Job:
    step: Step[Any]
    frame: Frame
    result: Future[Any] = field(default_factory=Future)


class _Lanes:
    """A thread for each worker. It takes a chain, and does that chain's jobs in order as they come."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self._chains: SimpleQueue[SimpleQueue[_Job | None] | None] = SimpleQueue()
        self._open: SimpleQueue[_Job | None] = SimpleQueue()
        self._closed = False
        self._threads = [threading.Thread(None, self._work, "edgeyolo", (each,), daemon=True) for each in workers]
        for thread in self._threads:
            thread.start()

    def add(self, job: _Job, *, new_chain: bool) -> None:
        if new_chain:
            self._open.put(None)
            self._open = SimpleQueue()
            self._chains.put(self._open)
        self._open.put(job)

    def close(self) -> None:
        self._closed = True
        self._open.put(None)
        for _ in self._threads:
            self._chains.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self, worker: Worker) -> None:
        for chain in iter(self._chains.get, None):
            for job in iter(chain.get, None):
                if self._closed:
                    return
                try:
                    job.result.set_result(job.step(worker, job.frame))
                except BaseException as error:
                    job.result.set_exception(error)


def run_chains(workers: Sequence[Worker], items: Iterable[tuple[Step[R], Frame]]) -> Generator[R, None, None]:
    """The result of each frame's step. If `items` fails, the results so far come first.

    Frames in a row that have the same step are a chain, and pass through it one at a time. Chains run side by side.
    """
    lanes, pid = _Lanes(workers), os.getpid()
    pending: deque[_Job] = deque()
    source, latest, chains, held = iter(items), None, 0, 0.0
    most_bytes = _CHAIN_BYTES * min(len(workers) + 1, _MOST_LONG_CHAINS)
    failure: Exception | None = None
    try:
        while True:
            try:
                job = _Job(*next(source))
            except StopIteration:
                break
            except Exception as error:
                failure = error
                break
            lanes.add(job, new_chain=job.step is not latest)
            chains += not pending or job.step is not latest
            latest, held = job.step, held + _bytes(job.frame)
            pending.append(job)
            while pending and (
                pending[0].result.done()
                or chains > _CHAINS_A_LANE * len(workers)
                or (held > most_bytes and len(pending) > len(workers))
            ):
                _wait_for_a_few(pending)
                job = pending.popleft()
                chains -= not pending or pending[0].step is not job.step
                held -= _bytes(job.frame)
                yield job.result.result()
                forks.require_process(pid, "This loop")
        while pending:
            yield pending.popleft().result.result()
            forks.require_process(pid, "This loop")
        if failure:
            raise failure
    finally:
        if os.getpid() == pid:  # A forked child has none of the threads.
            lanes.close()


def _wait_for_a_few(pending: deque[_Job]) -> None:
    """A caller that wakes for each result takes a core, its caches and the GIL from a lane each time."""
    first = pending[0]
    if len(pending) > 2 * _AT_ONCE and not first.result.done() and pending[_AT_ONCE].step is first.step:
        pending[_AT_ONCE].result.exception()


def longest_chain(frame: Frame) -> int:
    """How many frames of this size a chain may have, if it is to keep no lane waiting."""
    return max(_SHORTEST_CHAIN, int(_CHAIN_BYTES / _bytes(frame)))


def _bytes(frame: Frame) -> float:
    """A decoded frame usually has its colours at half the size."""
    height, width = frame.picture.shape[:2]
    return float(getattr(frame.picture, "nbytes", 1.5 * height * width))
