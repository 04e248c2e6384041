"""`Detector.stream`: the frames of sources, or a program's own, each with its detections."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from numbers import Integral, Real
from typing import Any
from weakref import WeakSet

import numpy as np

from edgeyolo.core.detections import Detections
from edgeyolo.core.given import to_image
from edgeyolo.core.images import Frames, Image
from edgeyolo.core.keywords import check_keywords, refuse_unknown
from edgeyolo.core.patience import waiting
from edgeyolo.errors import InputError, UsageError
from edgeyolo.runtime.cameras import CameraConfig, open_cameras
from edgeyolo.runtime.pipeline import Detected, detect, side_by_side
from edgeyolo.runtime.selection import Options, listed
from edgeyolo.runtime.view import PICTURES_FPS, Anchor, CameraEvent, Counts, View, ViewConfig, Views
from edgeyolo.runtime.worker import Workforce
from edgeyolo.sources import Frame, Source, require_whole
from edgeyolo.sources.inbox import Inbox
from edgeyolo.tracking import Line, Place, Zone

OnEvent = Callable[[CameraEvent], object]
_Points = Sequence[Sequence[float]]


class StreamOptions(Options, total=False):
    """What can be set for one stream. Any that is not named in `stream` is a field of `ViewConfig`."""

    track: bool
    adaptive: bool
    lines: Mapping[str, _Points] | Iterable[Line]
    zones: Mapping[str, _Points | Mapping[str, Any]] | Iterable[Zone]
    anchor: Anchor
    rate: float
    fps: float
    on_event: OnEvent


class Seen(tuple[Image, Detections]):
    """The pair of a BGR frame and its detections, which also tells where it is from."""

    source: str
    """The source's name, with no password in it, or a picture's path."""
    index: int  # type: ignore[assignment]
    """The frame's number in its source."""
    time_s: float
    inferred: bool
    """Whether the network saw any of it. With `adaptive`, the detections of other frames are kept or carried."""


class Stream:
    """An iterator of `Seen`. Its sources are let go when it ends, is closed, or is no longer referred to."""

    def __init__(self, pairs: Generator[Seen, None, None], views: Views) -> None:
        self._pairs, self._views = pairs, views
        _streams.add(self)

    @property
    def counts(self) -> dict[str, Counts]:
        """By source and name: a line's `in` and `out`; a zone's `enter`, `leave`, `dwell` and `inside` now."""
        return {source.name: view.counter.summary() for source, view in self._views.items()}

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Seen:
        return next(self._pairs)

    def close(self) -> None:
        """Stop reading."""
        self._pairs.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


_streams: WeakSet[Stream] = WeakSet()


@atexit.register
def _close_streams() -> None:
    """A thread that is still in OpenCV or ONNX Runtime when Python shuts down aborts the process."""
    for each in list(_streams):
        with suppress(ValueError):  # A daemon thread of the program's own is reading it.
            each.close()


def stream(detector: Workforce, source: Any, **options: Any) -> Stream:
    """Check the arguments and find the sources now. No frame is read until one is asked for."""
    check_keywords(options, StreamOptions)
    on_event = options.pop("on_event", None)
    places = (*_places(options.pop("lines", None), Line), *_places(options.pop("zones", None), Zone))
    chosen: Any = {name: options.pop(name) for name in Options.__annotations__ if name in options}
    if "classes" in chosen:
        chosen["classes"] = listed(chosen["classes"])  # An iterator can be read only once.
    config = ViewConfig(chosen, places=places, **options)
    detector.select(**chosen)
    if on_event and not places:
        raise UsageError("`on_event` would never be called. Give `lines` or `zones` too.")

    if cameras := _cameras(source, config):
        views = Views({source: View(detector, view) for source, view in open_cameras(cameras).items()})
        return Stream(_pairs(_of_sources(detector, views), views, on_event), views)
    given = _GivenFrames(source, config.fps or PICTURES_FPS)
    views = Views({given: View(detector, config)})
    return Stream(_pairs(_of_frames(detector, given, views), views, on_event), views)


def _pairs(
    results: Generator[Detected, None, None], views: Views, on_event: OnEvent | None
) -> Generator[Seen, None, None]:
    def tell(*outcomes: tuple[Detected, list[CameraEvent]]) -> None:
        for _, events in outcomes:
            for event in events:
                if on_event:
                    on_event(event)

    with closing(results):
        for result in results:
            frame = result.frame
            tell(*views.ended(before=frame))
            detected, events = views.follow(result)
            tell((detected, events))
            seen = Seen((frame.bgr(), detected.result.found))
            seen.source, seen.index, seen.time_s = frame.name, frame.index, frame.time_s
            seen.inferred = detected.result.work != 0
            yield seen
    tell(*views.end_all())
    require_whole(list(views))


def _of_sources(detector: Workforce, views: Views) -> Generator[Detected, None, None]:
    sources = list(views)
    if any(source.live for source in sources):
        # Nothing is detected ahead, so however long the caller takes over one frame, the next is fresh.
        with Inbox(sources) as inbox:
            yield from _one_by_one(detector, iter(inbox.take, None), views)
    else:
        with closing(detect(detector, sources, views.infer, admit=views.admit, chain=views.chain)) as results:
            yield from filter(None, results)


def _of_frames(detector: Workforce, given: _GivenFrames, views: Views) -> Generator[Detected, None, None]:
    frames = given.frames(threading.Event())
    if given.at_hand:
        yield from side_by_side(detector, filter(None, map(views.admit, frames)), views.infer, views.chain)
    else:
        # An iterator may be a camera, whose next frame is far off, or may belong to the caller's thread.
        yield from _one_by_one(detector, frames, views)


def _one_by_one(detector: Workforce, frames: Iterable[Frame], views: Views) -> Generator[Detected, None, None]:
    worker = detector.workers(1)[0]
    for frame in filter(None, map(views.admit, frames)):
        with waiting(endless=frame.source.live):
            detected = views.infer(worker, frame)
        yield detected


class _GivenFrames(Source):
    """A program's own pictures, each alone or in a pair with its time in seconds."""

    def __init__(self, items: Any, fps: float) -> None:
        super().__init__("frames")
        if isinstance(items, np.ndarray) and items.ndim != 4:
            raise UsageError("`stream` got one picture. Call `detector(picture)`, or give a list of pictures.")
        try:
            if isinstance(items, bytes | bytearray | Mapping):
                raise TypeError
            self._items = iter(items)
        except TypeError:
            raise UsageError(
                f"`stream` cannot read a {type(items).__name__}. Give a camera's number, a path or a URL, a list of "
                "those, or an iterable of pictures. For one picture, call `detector(picture)`."
            ) from None
        self.at_hand = isinstance(items, list | tuple | np.ndarray)
        self._fps = fps
        for item in items if isinstance(items, list | tuple) else ():
            picture = _with_time(item, 0.0)[0]
            if not isinstance(picture, str | os.PathLike) and not hasattr(type(picture), "__array_interface__"):
                raise UsageError(
                    f"`stream` got a {type(picture).__name__} in a list. Give all sources, such as numbers, paths and "
                    "URLs, or all pictures: arrays, PIL images and their files' names."
                )

    def frames(self, stop: threading.Event) -> Generator[Frame, None, None]:
        steady = Frames()
        for index, item in enumerate(self._items):
            given, time_s = _with_time(item, index / self._fps)
            try:
                # A copy, as the caller may fill the same array with the next frame.
                image = steady(given).copy() if isinstance(given, np.ndarray) else to_image(given)
            except InputError as error:
                raise InputError(f"Frame {index}: {error}") from error
            name = os.fspath(given) if isinstance(given, str | os.PathLike) else self.name
            yield Frame(self, name, index, time_s, image, 0.0)


def _with_time(item: Any, default_s: float) -> tuple[Any, float]:
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], Real):
        return item[0], float(item[1])
    return item, default_s


def _cameras(source: Any, view: ViewConfig) -> list[CameraConfig]:
    """Empty unless it names sources."""
    if isinstance(source, Mapping):
        named = [(str(name), item) for name, item in source.items()]
    else:
        named = [("", item) for item in (source if isinstance(source, list | tuple) else [source])]
    if not all(isinstance(item, Integral | str | os.PathLike) and not isinstance(item, bool) for _, item in named):
        return []
    return [CameraConfig(int(item) if isinstance(item, Integral) else item, name, view=view) for name, item in named]


def _places(given: Any, kind: type[Line] | type[Zone]) -> list[Place]:
    if isinstance(given, Mapping):
        places = []
        for name, shape in given.items():
            settings = {"points": (), **shape} if isinstance(shape, Mapping) else {"points": shape}
            refuse_unknown(settings, [field for field in kind.__annotations__ if field != "name"])
            places.append(kind(name, **settings))
        return places
    places = [] if given is None else list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(place, kind) for place in places):
        raise UsageError(
            f"`{kind.__name__.lower()}s` takes names with their points, "
            f"as in {{'door': [(0.1, 0.6), ...]}}, or a list of `edgeyolo.{kind.__name__}`."
        )
    return places
