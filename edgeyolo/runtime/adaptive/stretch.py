"""A source as a row of stretches. Each begins with the whole picture, and so owes nothing to the one before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np

from edgeyolo.runtime.adaptive.looks import Look
from edgeyolo.runtime.adaptive.objects import HINT
from edgeyolo.runtime.adaptive.scene import KnownScene
from edgeyolo.runtime.adaptive.urgency import ROUNDING_S
from edgeyolo.runtime.chains import longest_chain
from edgeyolo.runtime.pipeline import Detected, Infer
from edgeyolo.runtime.selection import Selection
from edgeyolo.runtime.worker import Worker
from edgeyolo.sources import Frame
from edgeyolo.tracking import Place

REFRESH_S = 3.0
"""The network sees the whole picture at least this often."""
_SPARE_ROWS = 100
"""Objects beyond `max_det` that are followed too, so that it is known when some were left out."""


class Adaptive:
    """One source's step from a frame to its result.

    Without a selection it follows the detector's. With zones among `places`, change far from all places does not count.
    """

    def __init__(self, selection: Selection | None = None, places: Sequence[Place] = ()) -> None:
        self._selection, self._places = selection, places
        self._stretch: Infer | None = None
        self._feed: object = None
        self._began_s = self._latest_s = 0.0
        self._frames = 0

    def step_for(self, frame: Frame) -> Infer:
        """Ask for each frame in order. The frames that get the same step must pass through it in order too."""
        feed = frame.connection, frame.picture.shape[:2]
        follows = feed == self._feed and self._latest_s < frame.time_s < self._began_s + REFRESH_S - ROUNDING_S
        if not (self._stretch and follows and (frame.source.live or self._frames < longest_chain(frame))):
            self._stretch = _Stretch(self._selection, self._places)
            self._feed, self._began_s, self._frames = feed, frame.time_s, 0
        self._latest_s, self._frames = frame.time_s, self._frames + 1
        return self._stretch

    def __call__(self, worker: Worker, frame: Frame) -> Detected:
        """For frames that come one at a time."""
        return self.step_for(frame)(worker, frame)


class _Stretch:
    """Gives each of its frames the results that were asked for."""

    def __init__(self, selection: Selection | None, places: Sequence[Place]) -> None:
        self._selection, self._places = selection, places
        self._scene: KnownScene | None = None
        self._asked: Selection | None = None

    def __call__(self, worker: Worker, frame: Frame) -> Detected:
        start, recipe = perf_counter(), worker.recipe
        asked = self._selection or recipe.selection
        # It stays None if the look fails, as a server's may, so that the next frame starts afresh.
        scene, self._scene = self._scene, None
        if scene and asked is self._asked and scene.clip == recipe.clip:
            look = Look(worker, frame.picture, scene.selection)
            scene.advance(look, frame.time_s)
        else:
            with_hints = replace(asked, weak_from=min(asked.weak_from, HINT), max_det=asked.max_det + _SPARE_ROWS)
            look = Look(worker, frame.picture, with_hints)
            scene = KnownScene(look, frame.time_s, self._places, tracked=asked.weak_from < 1)
        self._scene, self._asked = scene, asked

        found = scene.seen
        rows = np.flatnonzero(found.confidence >= asked.thresholds[found.class_id])
        rows, beyond = rows[: asked.max_det], rows[asked.max_det :]
        capped = bool((found.confidence[beyond] >= asked.trusted[found.class_id[beyond]]).any())
        result = look.result(scene.carried(rows), 1e3 * (perf_counter() - start), capped=capped)
        recipe.warn_if_capped(result, asked)
        return Detected(frame, result)
