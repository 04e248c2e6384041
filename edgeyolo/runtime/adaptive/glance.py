"""A frame in small, and where it differs from another."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeyolo.core.images import Image
from edgeyolo.core.pictures import Picture, scale_into
from edgeyolo.core.placement import Placement

CELL = 4
"""A cell's side in network pixels. The smallest objects that a network finds cover about four cells."""
Mask = NDArray[np.uint8]
"""[rows, columns] of cells, 1 or 0."""

_LEAST_STEP, _MOST_STEP = 6.0, 16.0
"""The levels, of 255, by which one cell must differ: the first in a clean picture, and up to the second in noise."""
_NOISE_MARGIN = 7.0
"""Normal noise exceeds this many times its median size in about one cell in a million."""
_PATCH, _PATCH_STEP = 5, 3.0
"""Noise cancels out over a square of so many cells, so there a smaller difference counts."""
_FAINT_STEP, _ONE_PLACE = 1.0, 0.15
"""The same, where all that differs lies within this share of the picture. Compression and light differ all over."""
_STARK_STEP = 24
"""A soft shadow takes fewer levels than this."""
_WAKE = 8
"""Within so many cells of a stark change, compression leaves faint ones."""
_SWAY = 0.25
"""The share of an object's contrast that a small move may leave unexplained. A faint object that goes leaves more."""
_MOST_DRIFT = 3.0
"""Up to so many levels that the whole picture has gained or lost are no change."""
_DIM = 64
"""In a picture that is darker than this, objects have less contrast, and the steps shrink by up to half."""
_CUT = 20
"""The mean difference in levels from which one frame does not follow from another."""


@dataclass(frozen=True)
class Glance:
    """All that is needed of a frame to decide whether the network must see it."""

    luma: Image
    """At half the network's scale."""
    cells: Image
    """[rows, columns, 3]: each cell's mean luma and two colour differences."""
    light: float
    """1, and down to a half in a dim picture."""

    @classmethod
    def of(cls, picture: Picture, placement: Placement) -> Glance:
        """From the same samples that the network would get, and without converting a decoded frame."""
        rows, columns = (max(1, round(side / CELL)) for side in placement.size)
        planes = picture.planes() if hasattr(picture, "planes") else None
        if planes:
            luma = _averaged(planes[0], 2 * rows, 2 * columns)
            cells = np.asarray(cv2.merge([_averaged(plane, rows, columns) for plane in (luma, *planes[1:])]), np.uint8)
        else:
            size = CELL * rows, CELL * columns
            scaled = np.empty((*size, 3), np.uint8)
            Placement(placement.source, size, size, 0, 0, 0).paint(picture, scaled)
            half = np.asarray(cv2.cvtColor(_averaged(scaled, 2 * rows, 2 * columns), cv2.COLOR_BGR2YCrCb), np.uint8)
            luma, cells = np.ascontiguousarray(half[..., 0]), _averaged(half, rows, columns)
        return cls(luma, cells, min(max(cv2.mean(cells)[0] / _DIM, 0.5), 1))


class Changes(NamedTuple):
    """Where a frame differs from a reference."""

    changed: Mask
    """By more than noise would explain."""
    stark: Mask
    """By more than a soft shadow would."""


def changes(glance: Glance, reference: Image) -> Changes:
    """A frame's changes from the cells in `reference`."""
    difference = cv2.subtract(glance.cells, reference, dtype=cv2.CV_32F)
    broad = cv2.blur(difference, (_PATCH, _PATCH))
    # A change of light is in both, and so is not taken for noise.
    noise = _median(np.abs(difference[::4, ::4, 0] - broad[::4, ::4, 0]))
    drift = min(max(_median(broad[::4, ::4, 0]), -_MOST_DRIFT), _MOST_DRIFT)
    step = min(max(_NOISE_MARGIN * noise, glance.light * _LEAST_STEP), _MOST_STEP)
    changed = _beyond(difference, step, drift) | _beyond(broad, glance.light * _PATCH_STEP, drift)
    stark = _beyond(difference, glance.light * _STARK_STEP, 0)
    # Where all else is perfectly still, but for what plainly moves, the least difference may be an object fading in.
    faint = _beyond(broad, max(_FAINT_STEP, _NOISE_MARGIN * noise / _PATCH), drift)
    if np.count_nonzero(stark):
        faint = (faint > grown(stark, _WAKE)).view(np.uint8)
    *_, width, height = cv2.boundingRect(faint)
    if width * height < _ONE_PLACE * faint.size:
        changed |= faint
    return Changes(changed, stark)


def only_shifted(glance: Glance, reference: Image, changed: Mask) -> bool:
    """Whether each changed cell's levels lie among those around it in the reference, as after a very small move."""
    left, top, width, height = cv2.boundingRect(changed)
    part = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
    cells, reference, around = glance.cells[part], reference[part], np.ones((3, 3), np.uint8)
    above, below = cv2.subtract(cells, cv2.dilate(reference, around)), cv2.subtract(cv2.erode(reference, around), cells)
    leeway = min(_LEAST_STEP * glance.light, _SWAY * float(np.max(cv2.meanStdDev(reference)[1])))
    return cv2.norm(cv2.max(above, below), cv2.NORM_INF, changed[part]) <= leeway


def heaviest_patch(glance: Glance, reference: Image, changed: Mask) -> float:
    """The most change in one place, in stark cells. Many faint ones weigh as much as a few of those."""
    cells = changed.nonzero()
    steps = np.abs(glance.cells[cells] - reference[cells].astype(np.float32)).max(axis=1)
    patches = np.asarray(cv2.connectedComponents(grown(changed, 1))[1], np.intp)[cells]
    return float(np.bincount(patches, np.minimum(steps / (_STARK_STEP * glance.light), 1) ** 2).max(initial=0))


def is_cut(before: Image, after: Image) -> bool:
    """Whether two lumas differ so much that the first says nothing of the second."""
    return cv2.norm(before, after, cv2.NORM_L1) > _CUT * after.size


def cell_boxes(xyxy: NDArray[np.float32], picture: tuple[int, ...], grid: tuple[int, ...]) -> NDArray[np.intp]:
    """[N, 4] the first cell that each box touches, and the end of them."""
    gain, size = _cell_scale(picture, grid)
    first = np.minimum(np.maximum(xyxy[:, :2] * gain, 0), size - 1)
    end = np.minimum(np.maximum(np.ceil(xyxy[:, 2:] * gain), first + 1), size)
    return np.concatenate([first, end], axis=1).astype(np.intp)


def count_inside(mask: Mask, boxes: NDArray[np.intp]) -> NDArray[np.int32]:
    """[N] how many of the mask's cells each of `cell_boxes` holds."""
    sums, (left, top, right, bottom) = np.asarray(cv2.integral(mask), np.int32), boxes.T
    counts: NDArray[np.int32] = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return counts


def with_boxes(mask: Mask, boxes: NDArray[np.intp], value: int = 1) -> Mask:
    """A copy in which the cells of these `cell_boxes` have that value."""
    mask = mask.copy()
    for left, top, right, bottom in boxes.tolist():
        mask[max(top, 0) : bottom, max(left, 0) : right] = value
    return mask


def grown(mask: Mask, cells: int) -> Mask:
    """The mask with so many more cells all round."""
    return np.asarray(cv2.dilate(mask, np.ones((2 * cells + 1, 2 * cells + 1), np.uint8)))


@lru_cache(64)
def _cell_scale(picture: tuple[int, ...], grid: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Cells to a pixel, and cells in all, across and down."""
    size = np.array(grid[1::-1], float)
    return size / picture[1::-1], size


def _median(values: NDArray[Any]) -> float:
    return float(np.partition(values.ravel(), values.size // 2)[values.size // 2])


def _beyond(differences: NDArray[Any], step: float, drift: float) -> Mask:
    """Where luma differs by more than `step` beyond what the light may have added, or a colour by more than `step`."""
    within = cv2.inRange(differences, (min(drift, 0) - step, -step, -step), (max(drift, 0) + step, step, step))
    return np.asarray(within == 0).view(np.uint8)


def _averaged(image: Image, rows: int, columns: int) -> Image:
    """Halved and scaled, in the quicker order. One bilinear step would pass over pixels, and keep more of the noise."""
    height, width = image.shape[:2]
    if 2 * rows <= height < 4 * rows and 2 * columns <= width < 4 * columns:
        image = _halved(image[: height - height % 2, : width - width % 2])
        return image if image.shape[:2] == (rows, columns) else np.asarray(cv2.resize(image, (columns, rows)))
    twice = np.empty((2 * rows, 2 * columns, *image.shape[2:]), np.uint8)
    scale_into(image, twice)
    return _halved(twice)


def _halved(image: Image) -> Image:
    return np.asarray(cv2.resize(image, (image.shape[1] // 2, len(image) // 2), interpolation=cv2.INTER_AREA))
