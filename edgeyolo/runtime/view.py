"""One source as it is looked at: which frames, which objects, their ids, and what they do at lines and zones."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Real
from pathlib import PurePath
from time import monotonic
from typing import Any, Literal

from edgeyolo.errors import UsageError
from edgeyolo.runtime.adaptive import Adaptive
from edgeyolo.runtime.pipeline import Chain, Detected, Infer
from edgeyolo.runtime.selection import Options, Selection
from edgeyolo.runtime.tiles.worker import tiles_are_not_adaptive
from edgeyolo.runtime.worker import Worker, Workforce
from edgeyolo.sources import Frame, Source
from edgeyolo.tracking import Counter, Event, Place, TotalKey, Tracker
from edgeyolo.tracking.clock import PATIENCE_S

Anchor = Literal["bottom", "centre"]
Counts = dict[str, dict[str, int]]
"""By name: a line's `in` and `out`; a zone's `enter`, `leave`, `dwell` and `inside` now."""

PICTURES_FPS = 30.0
_SLOWEST_RATE = 0.1
_EARLY = 0.05
"""A frame may come this share of a turn early, as its time is rounded."""


@dataclass(frozen=True)
class ViewConfig:
    """What may differ from source to source. `run`, `stream` and a site's file all fill this."""

    options: Options = field(default_factory=Options)
    """Where it differs from the detector."""
    rate: float | None = None
    """The most frames a second to look at."""
    track: bool = False
    places: tuple[Place, ...] = ()
    anchor: Anchor = "bottom"
    fps: float | None = None
    """The rate at which to take pictures, which have no times, as following each other."""
    adaptive: bool = False

    def __post_init__(self) -> None:
        for name, value in ("rate", self.rate), ("fps", self.fps):
            if value is not None and not (isinstance(value, Real) and _SLOWEST_RATE <= value < math.inf):
                raise UsageError(
                    f"A {name} of {value!r} is out of range. Give {_SLOWEST_RATE} frames a second or more."
                )
        Counter(self.places, anchor=self.anchor)  # Refuses a repeated name, or an unknown anchor.

    @property
    def tracked(self) -> bool:
        """Lines and zones need ids."""
        return self.track or bool(self.places)

    @property
    def timed(self) -> bool:
        """Whether frames need times, so that pictures are taken as a video's frames."""
        return self.tracked or bool(self.rate) or bool(self.adaptive and self.fps)


@dataclass(frozen=True)
class CameraEvent(Event):
    """An event, and where it was seen."""

    source: str = ""
    frame: int = 0
    """The number of the frame that gave it."""

    def record(self) -> dict[str, Any]:
        return {"type": self.type, "source": self.source, **super().record(), "frame": self.frame}


def choose_infer(config: ViewConfig, selection: Selection | None) -> Infer:
    """One source's step from a frame to its result. Without a selection it follows the detector's, which may change."""
    if config.adaptive:
        return Adaptive(selection, config.places)
    return lambda worker, frame: Detected(frame, worker(frame.picture, selection))


class View:
    """Each frame is offered to `admit`; then it goes to `infer` on any lane, and its result to `follow`, in order."""

    def __init__(
        self, detector: Workforce, config: ViewConfig, totals: Mapping[TotalKey, int] | None = None, first_id: int = 1
    ) -> None:
        self.config = config
        selection = detector.select(**config.options) if config.options or config.tracked else None
        if config.adaptive and (selection or detector.selection).tile:
            raise tiles_are_not_adaptive()
        self._tracker = None
        if selection and config.tracked:
            if selection.classes == ():
                raise UsageError("`classes` is empty, so there is nothing to track. Name some, or leave it out.")
            self._tracker = Tracker(selection.trusted, first_id=first_id)
            selection = replace(selection, weak_from=self._tracker.detect_from)
        self.infer = choose_infer(config, selection)
        self.counter = Counter(
            config.places, detector.names if config.places else (), totals=totals, anchor=config.anchor
        )
        self._due_s = -math.inf
        self._scene: tuple[int, Sequence[int], PurePath | None] | None = None

    def admit(self, frame: Frame) -> Frame | None:
        """The frame as it is to be looked at, or None if it comes sooner than `rate` allows."""
        config = self.config
        if frame.source.still and config.timed:
            frame = replace(frame, time_s=frame.index / (config.fps or PICTURES_FPS))
        if config.rate:
            turn_s = 1 / config.rate
            if self._due_s - 2 * turn_s < frame.time_s < self._due_s - _EARLY * turn_s:
                return None
            # Counted from when it was due, so that 10 of 25 frames are taken, and not every third.
            on_time = abs(frame.time_s - self._due_s) < turn_s
            self._due_s = (self._due_s if on_time else frame.time_s) + turn_s
        return frame

    def follow(self, detected: Detected) -> tuple[Detected, list[Event]]:
        """With tracking, the result cut down to the tracked objects, and the events that they give."""
        if not self._tracker:
            return detected, []
        frame, shape = detected.frame, detected.frame.picture.shape[:2]
        scene = frame.connection, shape, PurePath(frame.name).parent if frame.source.still else None
        events = self.end() if scene != self._scene else []
        self._scene = scene
        tracked = self._tracker.update(detected.result.found, frame.time_s)
        if self.config.places:
            events += self.counter.update(tracked, frame.time_s, shape)
        return replace(detected, result=replace(detected.result, found=tracked)), events

    def end(self) -> list[Event]:
        """Forget every object, as the source is lost or over, and give the events of that."""
        if self._tracker:
            self._tracker.reset()
        return self.counter.reset()


Outcome = tuple[Detected, list[CameraEvent]]


class Views(dict[Source, View]):
    """The views of all the sources of a run or a stream, which also sees to the end of each."""

    def __init__(self, views: Mapping[Source, View]) -> None:
        super().__init__(views)
        self._last: dict[Source, Detected] = {}
        """The newest result of each source that may have objects at its lines and zones."""

    def admit(self, frame: Frame) -> Frame | None:
        """See `View.admit`."""
        return self[frame.source].admit(frame)

    def infer(self, worker: Worker, frame: Frame) -> Detected:
        """A frame's result, on a lane's thread."""
        return self[frame.source].infer(worker, frame)

    @property
    def chain(self) -> Chain | None:
        """What takes the place of `infer` for files, if any of them has frames that depend on those before."""

        def step_for(frame: Frame) -> Infer:
            infer = self[frame.source].infer
            return infer.step_for(frame) if isinstance(infer, Adaptive) else partial(infer)  # A step of its own.

        return step_for if any(view.config.adaptive for view in self.values()) else None

    def follow(self, detected: Detected) -> Outcome:
        """See `View.follow`."""
        view = self[detected.frame.source]
        detected, events = view.follow(detected)
        if view.config.places:
            self._last[detected.frame.source] = detected
        return _outcome(detected, events)

    def ended(self, before: Frame | None = None) -> list[Outcome]:
        """End the cameras that are lost, and the file that came before this frame's. Gives their last results."""

        def is_over(source: Source) -> bool:
            if source.live:  # Its last frames may be on their way for a moment yet.
                return not source.status.online and monotonic() - self._last[source].finished > PATIENCE_S
            return before is not None and not before.source.live and before.source is not source

        return [self._end(source) for source in list(self._last) if is_over(source)]

    def end_all(self) -> list[Outcome]:
        """The same for every source."""
        return [self._end(source) for source in list(self._last)]

    def _end(self, source: Source) -> Outcome:
        return _outcome(self._last.pop(source), self[source].end())


def _outcome(detected: Detected, events: Sequence[Event]) -> Outcome:
    def placed(event: Event) -> CameraEvent:
        values = {item.name: getattr(event, item.name) for item in fields(event)}
        return CameraEvent(**values, source=detected.frame.source.name, frame=detected.frame.index)

    return detected, list(map(placed, events))
