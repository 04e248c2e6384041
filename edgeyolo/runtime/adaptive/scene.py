"""What is known of a camera's picture, and how each frame keeps, carries or renews that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgeyolo.core.boxes import Floats
from edgeyolo.core.detections import Detections
from edgeyolo.runtime.adaptive import flow
from edgeyolo.runtime.adaptive.glance import (
    Glance,
    Mask,
    cell_boxes,
    changes,
    count_inside,
    heaviest_patch,
    is_cut,
    only_shifted,
    with_boxes,
)
from edgeyolo.runtime.adaptive.looks import Look
from edgeyolo.runtime.adaptive.objects import NAMED, STRONG, TRIAL, Objects
from edgeyolo.runtime.adaptive.planning import plan_regions, reaching, watched_cells
from edgeyolo.runtime.adaptive.urgency import HALO, Need, Stir, Urgency
from edgeyolo.tracking import Place

_LEAST_SUPPORT = 0.5
"""The share of an object's points that must move together for the flow to be believed."""
_PASSING = 0.2
"""An object at the picture's edge is in full doubt once it has come or gone by this share of its size."""
_SWAYS_FROM = 12
"""An object whose sides have so many cells is still the same to the network when it has moved by one."""
_LEAST_CELLS = 4
"""The smallest objects that a network finds change so many cells starkly."""
_BARELY = 0.2
"""A score that is less than this over `conf` does not start a track at once."""

Cells = NDArray[np.intp]
Flags = NDArray[np.bool_]


class KnownScene:
    """It starts from a look at the whole picture. `tracked` says whether its results go to a tracker."""

    _objects: Objects
    _shifts: flow.Floats32
    """[N, 2] how far each object has been carried since it was seen."""
    _xyxy: flow.Floats32
    """[N, 4] where that has taken its box."""
    _boxes: Cells
    """[N, 4] the cells of that box."""

    def __init__(self, look: Look, now_s: float, places: Sequence[Place], *, tracked: bool) -> None:
        self.selection, self.clip = look.selection, look.recipe.clip
        self._shape, self._tracked = look.placement.source, tracked
        glance = Glance.of(look.picture, look.placement)
        self._luma, self._latest_s = glance.luma, now_s
        self._carried = 0
        """Frames since the latest look."""
        self._reference = glance.cells.copy()
        """Each cell as the network last saw it."""
        self._watched = watched_cells(places, glance.cells.shape)
        self._urgency = Urgency(glance.cells.shape[:2], now_s)
        self._take(look.whole(None))

    @property
    def seen(self) -> Detections:
        """The objects where the network last saw them."""
        return self._objects.found

    def carried(self, rows: NDArray[np.intp]) -> Detections:
        """Those rows of `seen` where they are now, in new arrays."""
        return flow.moved(self.seen[rows], self._shifts[rows], self._xyxy[rows], self._shape)

    def advance(self, look: Look, now_s: float) -> None:
        """Go on to the next frame, and show the network as much of it as it needs."""
        glance = Glance.of(look.picture, look.placement)
        before, step_s = self._luma, now_s - self._latest_s
        self._luma, self._latest_s, self._carried = glance.luma, now_s, self._carried + 1
        changed, stark = changes(glance, self._reference)
        if self._is_calm(glance, changed):
            if np.count_nonzero(self._shifts):
                self._take(self._objects)  # Back where they were seen.
            return self._urgency.calm()

        doubt = self._carry(before, changed)
        boxes, found = self._boxes, self.seen
        named = found.confidence >= np.minimum(self.selection.trusted[found.class_id], NAMED)
        watched = np.ones(len(boxes), bool)
        if self._watched is not None:
            watched = count_inside(self._watched, boxes) > 0
            changed = reaching(changed, self._watched, boxes[named & watched])
            if self._is_calm(glance, changed):
                return self._urgency.calm()

        moving = count_inside(changed, boxes) > 0
        stir = Stir(changed, changed & stark, boxes[moving], found.confidence[moving], doubt[moving])
        need = Need.WHOLE if is_cut(before, glance.luma) else self._urgency.weigh(stir, now_s, step_s)
        if (moving & named).any() and (on_trial := self._on_trial() & watched).any():
            need, changed = max(need, Need.CHANGES), with_boxes(changed, boxes[on_trial])
            moving = count_inside(changed, boxes) > 0
        if need:
            whole = need is Need.WHOLE or not look.recipe.backend.any_shape
            whole = whole or self._objects[moving].shaky or self._has_stranger(glance, changed)
            stale = None if whole else with_boxes(changed, boxes[moving & named])
            self._renew(look, glance, changed, stale)
            explained = boxes[found.confidence >= STRONG], self._boxes[self.seen.confidence >= STRONG]
            self._urgency.looked(changed, np.concatenate(explained), now_s)
            self._carried = 0
        return None

    def _carry(self, before: NDArray[np.uint8], changed: Mask) -> Floats:
        """Move the objects that have changed, and put the others back. Gives the doubt that each is in now."""
        seen, doubt = self.seen.xyxy, self._objects.doubt.copy()
        moving = count_inside(changed, self._boxes) > 0
        self._shifts[~moving] = 0
        if moving.any():
            shifts, support = flow.follow(before, self._luma, self._xyxy[moving], self._shape)
            self._shifts[moving] += shifts
            doubt[moving] = np.where(support < _LEAST_SUPPORT, 1, doubt[moving])
        self._move_to(flow.moved_boxes(seen, self._shifts, self._shape, clip=self.clip))
        at_edge = flow.at_edge(self._xyxy, self._shape).reshape(-1, 2, 2).any(axis=1)  # [N, x and y]
        passed = at_edge * np.abs(self._shifts) / np.maximum(seen[:, 2:] - seen[:, :2], 1)
        raised: Floats = np.maximum(doubt, np.minimum(passed.max(axis=1) / _PASSING, 1))
        return raised

    def _renew(self, look: Look, glance: Glance, changed: Mask, stale: Mask | None) -> None:
        """Show the network the stale cells; or the whole picture, if they are None or do not settle the matter."""
        expected = replace(self._objects, found=flow.moved(self.seen, self._shifts, self._xyxy, self._shape))
        if stale is not None:
            regions = plan_regions(stale, look.placement, look.recipe.backend.spec.stride)
            objects = look.within(regions, changed, expected) if regions else None
            if objects:
                np.copyto(self._reference, glance.cells, where=stale[..., None] > 0)
                return self._take(objects)
        self._reference = glance.cells.copy()
        return self._take(look.whole(expected))

    def _has_stranger(self, glance: Glance, changed: Mask) -> bool:
        """Whether something has come, apart from all objects. If it is small or dim, a region may not name it."""
        fresh = self._urgency.fresh(changed)
        if not fresh.any():
            return False
        theirs = reaching(changed, np.zeros_like(changed), self._boxes[self.seen.confidence >= NAMED])
        return heaviest_patch(glance, self._reference, (fresh > theirs).view(np.uint8)) >= _LEAST_CELLS

    def _take(self, objects: Objects) -> None:
        self._objects, self._shifts = objects, np.zeros((len(objects.found), 2), np.float32)
        self._move_to(objects.found.xyxy)

    def _move_to(self, xyxy: flow.Floats32) -> None:
        self._xyxy, self._boxes = xyxy, cell_boxes(xyxy, self._shape, self._reference.shape)

    def _is_calm(self, glance: Glance, changed: Mask) -> bool:
        """Whether any change is that of large objects which have hardly moved, such as people who stand."""
        if not np.count_nonzero(changed):
            return True
        strong = self._boxes[self.seen.confidence >= STRONG]
        large = strong[(strong[:, 2:] - strong[:, :2]).min(axis=1) >= _SWAYS_FROM]
        elsewhere = np.count_nonzero(with_boxes(changed, large + HALO, 0))
        return not elsewhere and only_shifted(glance, self._reference, changed)

    def _on_trial(self) -> Flags:
        """A tracker believes a weak object at its third frame. Carried that far, one fluke would start a track."""
        found = self.seen
        margin = found.confidence - self.selection.trusted[found.class_id]
        third_frame = self._tracked and self._carried >= 2
        return (margin >= 0) & (margin < _BARELY) & (self._objects.sightings < TRIAL) & third_frame
