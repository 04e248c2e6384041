"""From sources to results: decoding, inference and whatever the caller does all overlap."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from queue import Empty, SimpleQueue
from time import monotonic

from edgeyolo.core.patience import waiting
from edgeyolo.core.progress import Progress, silent
from edgeyolo.errors import EdgeYoloError
from edgeyolo.runtime.chains import run_chains
from edgeyolo.runtime.worker import Result, Worker, Workforce
from edgeyolo.sources import Frame, Source
from edgeyolo.sources.inbox import Inbox

_IDLE_S = 0.1


@dataclass(frozen=True)
class Detected:
    """A frame and what was found in it."""

    frame: Frame
    result: Result
    finished: float = field(default_factory=monotonic)

    @property
    def age_ms(self) -> float:
        """From the frame's arrival to its result."""
        return (self.finished - self.frame.arrived) * 1e3


Infer = Callable[[Worker, Frame], Detected]
"""Gets a frame's result with the lane that is free. A live source has one frame here at a time; a file has several."""


Admit = Callable[[Frame], Frame | None]
"""Gives the frame to look at, or None to pass it over. It gets a source's frames one at a time, in order."""

Chain = Callable[[Frame], Infer]
"""Gives each of a file's frames, in order, its step. Those in a row that get the same step take it one at a time."""


def infer(worker: Worker, frame: Frame) -> Detected:
    """Run the model on the whole frame."""
    return Detected(frame, worker(frame.picture))


def detect(
    detector: Workforce,
    sources: Sequence[Source],
    infer: Infer = infer,
    progress: Progress = silent,
    stop: threading.Event | None = None,
    admit: Admit = lambda frame: frame,
    chain: Chain | None = None,
) -> Generator[Detected | None, None, None]:
    """Results in each source's order. Files lose no frame; a live source gives its newest.

    While live sources are silent it yields None ten times a second, so that the caller can attend to other things.
    A source that fails only ends; `require_whole` tells of it. `progress` is told of an engine's build, which ends
    when the generator is closed or, as files yield nothing meanwhile, when `stop` is set.
    """
    if any(source.live for source in sources):
        return _newest(detector, sources, infer, progress, admit)
    return _in_order(detector, sources, infer, progress, stop or threading.Event(), admit, chain)


def _in_order(
    detector: Workforce,
    sources: Sequence[Source],
    infer: Infer,
    progress: Progress,
    stop: threading.Event,
    admit: Admit,
    chain: Chain | None,
) -> Generator[Detected, None, None]:
    prepare = _preparer(detector, progress, stop)

    def prepared(inbox: Inbox) -> Generator[Frame, None, None]:
        # On the caller's thread, which is where Ctrl-C arrives.
        for frame in filter(None, map(admit, iter(inbox.take, None))):
            prepare(frame)
            yield frame

    def stoppable(step: Infer, worker: Worker, frame: Frame) -> Detected:
        with waiting(stop, endless=False):
            return step(worker, frame)

    job = partial(stoppable, infer)
    job_of = lru_cache(1)(lambda step: partial(stoppable, step))  # One job for as long as the step is the same.
    jobs: Chain | None = (lambda frame: job_of(chain(frame))) if chain else None

    with Inbox(sources) as inbox:
        try:
            if [source.total for source in sources] == [1] and sources[0].still:
                yield from (job(detector.workers(1)[0], frame) for frame in prepared(inbox))
            else:
                yield from side_by_side(detector, prepared(inbox), job, jobs)
        except EdgeYoloError:
            if not stop.is_set():  # Otherwise it is a build or a wait that was cut short.
                raise


def side_by_side(
    detector: Workforce, frames: Iterable[Frame], infer: Infer, chain: Chain | None
) -> Generator[Detected, None, None]:
    """The results of frames that can wait, on every lane and in order. A `chain` takes the place of `infer`."""
    if chain:
        return run_chains(detector.workers(), ((chain(frame), frame) for frame in frames))
    return detector.map(infer, frames)


def _newest(
    detector: Workforce, sources: Sequence[Source], infer: Infer, progress: Progress, admit: Admit
) -> Generator[Detected | None, None, None]:
    ended = threading.Event()
    inbox, prepare = Inbox(sources), _preparer(detector, progress, ended)
    # A source has one frame in flight, so lanes side by side pay only where there is a source for each.
    # No source is tied to a lane: whichever is free takes the next frame.
    workers = detector.workers(len(inbox))
    results: SimpleQueue[Detected | BaseException | None] = SimpleQueue()

    def work(worker: Worker) -> None:
        try:
            with waiting(ended, endless=True):
                while taken := inbox.take(hold=True):
                    if frame := admit(taken):
                        prepare(frame)
                        results.put(infer(worker, frame))
                    else:
                        inbox.release(taken)
            results.put(None)
        except BaseException as error:
            results.put(error)

    threads = [threading.Thread(target=work, args=(worker,), name="edgeyolo-infer", daemon=True) for worker in workers]
    with inbox:
        for thread in threads:
            thread.start()
        try:
            working = len(threads)
            while working:
                try:
                    item = results.get(timeout=_IDLE_S)
                except Empty:
                    yield None
                    continue
                if isinstance(item, BaseException):
                    raise item
                if item is None:
                    working -= 1
                else:
                    # Released only now, so that results cannot pile up behind a slow caller.
                    inbox.release(item.frame)
                    yield item
        finally:
            ended.set()
            inbox.stop()
            for thread in threads:
                thread.join()


def _preparer(detector: Workforce, progress: Progress, stop: threading.Event) -> Callable[[Frame], None]:
    """Prepares the detector for a frame, unless it has been for one of that size, in the same tiles."""
    prepare = lru_cache(64)(lambda size, _tile: detector.prepare(size, progress, stop))
    return lambda frame: prepare(frame.picture.shape[:2], detector.selection.tile)
