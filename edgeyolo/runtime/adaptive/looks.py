"""Showing one frame to the network, whole or in part."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgeyolo.core.boxes import Floats, area, intersection
from edgeyolo.core.detections import Detections
from edgeyolo.core.pictures import Picture
from edgeyolo.runtime.adaptive.glance import Mask, cell_boxes, count_inside
from edgeyolo.runtime.adaptive.objects import NAMED, SAME_OBJECT, STRONG, Objects, class_iou
from edgeyolo.runtime.regions import Canvas, Region, cut_off, joined
from edgeyolo.runtime.selection import Selection
from edgeyolo.runtime.worker import Result, Worker

_STIRRED = 0.25
"""The share of a box's cells that change when its object comes or goes."""
_PART_OF = 0.7
"""A box that has this share of its area inside another is a part of that."""


class Look:
    """The passes of the network over one frame, and what they cost."""

    def __init__(self, worker: Worker, picture: Picture, selection: Selection) -> None:
        self._worker, self.picture, self.selection = worker, picture, selection
        self.recipe, self.placement = worker.recipe, worker.recipe.place(picture.shape[:2])
        self.passes: list[Result] = []
        self.work = 0.0
        """The pixels that the network saw, as a share of its whole input."""

    def whole(self, expected: Objects | None) -> Objects:
        """The objects as every-frame inference finds them."""
        self.passes += self._worker.several(self.picture, [self.selection])
        self.work += 1
        found = self.passes[-1].found
        return (expected.succeeded_by if expected else Objects.first)(found, self._reported(found))

    def within(self, regions: Sequence[Region], changed: Mask, expected: Objects) -> Objects | None:
        """The objects, with those that touch a changed cell found anew. None if it takes the whole picture to tell."""
        canvas, old = Canvas(self.picture, self.placement), expected.found
        stirred = self._changed_share(old, changed) > 0
        outdated, parts = np.zeros(len(old), bool), []
        for region in regions:
            self.passes.append(canvas.detect(self._worker, region, self.selection))
            self.work += region.area / (self.placement.canvas[0] * self.placement.canvas[1])
            found = self.passes[-1].found
            same = class_iou(found, old) >= SAME_OBJECT  # [found, old]
            # What the region shows of unchanged objects is context: they are known better from the whole.
            share = self._changed_share(found, changed)
            news = (share > 0) | same[:, stirred].any(axis=1)
            cut = cut_off(found.xyxy, region, self.placement)
            # A region's edge makes up weak objects from things that it cuts. A real one would have changed.
            real = found.confidence >= np.where(share >= _STIRRED, NAMED, STRONG)
            if _any_unknown(found[news & cut & real], old):
                return None
            replaced = (stirred & ~cut_off(old.xyxy, region, self.placement)) | same[news & ~cut].any(axis=0)
            # A weak newcomer that is alone in its region is shaky, however sure the other regions are.
            if not replaced.any() and NAMED <= found.confidence[news & ~cut].max(initial=0) < STRONG:
                return None
            outdated |= replaced
            parts.append(found[news & ~cut])
        found = joined(parts)
        renewed = expected[outdated].succeeded_by(found, self._reported(found))
        if renewed.shaky or expected[outdated].lacks_any(found):
            return None
        return expected[~outdated].beside(renewed)

    def result(self, found: Detections, spent_ms: float, *, capped: bool) -> Result:
        """All the time that was not the network's or NMS's counts as preparation."""
        infer_ms, nms_ms = sum(each.infer_ms for each in self.passes), sum(each.nms_ms for each in self.passes)
        return Result(found, spent_ms - infer_ms - nms_ms, infer_ms, nms_ms, capped, self.work)

    def _reported(self, found: Detections) -> NDArray[np.bool_]:
        return found.confidence >= self.selection.trusted[found.class_id]

    def _changed_share(self, found: Detections, changed: Mask) -> Floats:
        boxes = cell_boxes(found.xyxy, self.placement.source, changed.shape)
        return count_inside(changed, boxes) / area(boxes.astype(float))


def _any_unknown(pieces: Detections, known: Detections) -> bool:
    """Whether any of these cut boxes is no part of a known object."""
    shared = intersection(pieces.xyxy[:, None], known.xyxy[known.confidence >= NAMED])
    return not (shared >= _PART_OF * area(pieces.xyxy)[:, None]).any(axis=1).all()
