"""Carrying objects from one frame to the next by optical flow."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeyolo.core.cutouts import Cutouts
from edgeyolo.core.detections import Detections
from edgeyolo.core.images import Image
from edgeyolo.core.spec import Shape

Floats32 = NDArray[np.float32]

_POINTS = np.array([(x, y) for y in (0.2, 0.35, 0.5, 0.7) for x in (0.32, 0.5, 0.68)], np.float32)
"""As shares of a box. They keep away from its edges, where the background shows."""
_WINDOW, _LEVELS = (9, 9), 3
_ENOUGH = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05
_SAME_LOOK = 20
"""The mean difference in levels up to which a window has been found again."""
_SAME_WAY = 0.1
"""Points whose shifts differ by less than this share of their box move together."""
_AT_THE_EDGE = 0.005


def follow(before: Image, after: Image, xyxy: Floats32, picture: Shape) -> tuple[Floats32, Floats32]:
    """Each box's shift [N, 2] from one luma to the next, and the share [N] of its points that bear it out.

    The boxes and their shifts are in the picture's pixels.
    """
    gain = np.divide(before.shape[::-1], picture[::-1], dtype=np.float32)
    first, size = xyxy[:, None, :2] * gain, (xyxy[:, None, 2:] - xyxy[:, None, :2]) * gain
    start = first + size * _POINTS  # [N, points, 2]
    flat = start.reshape(-1, 1, 2)
    end, status, error = cv2.calcOpticalFlowPyrLK(
        before, after, flat, flat.copy(), winSize=_WINDOW, maxLevel=_LEVELS, criteria=_ENOUGH
    )
    shifts = end.reshape(start.shape) - start
    # A point on a blank surface is not found, and has no say. One that is found but looks different counts against.
    found = status.reshape(start.shape[:2]) > 0
    alike = found & (error.reshape(found.shape) < _SAME_LOOK)
    ordered = np.sort(np.where(alike[..., None], shifts, np.inf), axis=1)
    rows, count = np.arange(len(xyxy)), alike.sum(axis=1)
    median = np.where(count[:, None], (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2, 0)
    together = alike & (np.abs(shifts - median[:, None]) <= np.maximum(_SAME_WAY * size, 1)).all(axis=2)
    support = together.sum(axis=1) / np.maximum(found.sum(axis=1), len(_POINTS) / 2)
    return (median / gain).astype(np.float32), support.astype(np.float32)


def at_edge(xyxy: Floats32, picture: Shape) -> NDArray[np.bool_]:
    """[N, 4] which sides of each box lie at the picture's edge, so that the object may go on beyond it."""
    edges, sides = _outline(picture)
    near: NDArray[np.bool_] = np.abs(xyxy - edges) < _AT_THE_EDGE * sides
    return near


def moved_boxes(xyxy: Floats32, shifts: Floats32, picture: Shape, *, clip: bool) -> Floats32:
    """A side at the picture's edge stays there, as more of its object comes into view."""
    moved: Floats32 = xyxy + np.concatenate([shifts, shifts], axis=1) * ~at_edge(xyxy, picture)
    np.maximum(moved[:, 2:], moved[:, :2], out=moved[:, 2:])
    return np.minimum(np.maximum(moved, 0), _outline(picture)[1]) if clip else moved


def moved(found: Detections, shifts: Floats32, xyxy: Floats32, picture: Shape) -> Detections:
    """Each object with its shapes, whatever the task, shifted by its row of `shifts`, which took its box to `xyxy`."""
    if not np.count_nonzero(shifts):
        return found
    data = {name: values.copy() for name, values in found.data.items()}
    for values in data.values():
        if values.ndim == 3:  # [N, points, x and y and perhaps more]
            values[..., :2] += shifts[:, None]
    cutouts = found.cutouts
    if cutouts:
        each = zip(cutouts.each, shifts.tolist(), strict=True)
        cutouts = Cutouts(picture, [cutout.moved(x, y, picture) for cutout, (x, y) in each])
    return replace(found, xyxy=xyxy, data=data, cutouts=cutouts)


@lru_cache(64)
def _outline(picture: Shape) -> tuple[Floats32, Floats32]:
    """The picture's own box, and its width and height twice over."""
    height, width = picture
    return np.array([0, 0, width, height], np.float32), np.array([width, height] * 2, np.float32)
