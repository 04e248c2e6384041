"""Choosing the 8-bit grid for an activation from a histogram of its importance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edgeyolo.graph.graph import Array
from edgeyolo.graph.precision import Grid

_SHIFT = 5
BINS = 1 << (16 - _SHIFT)
"""A value's bin is the top of its float16 bits: 3% wide at any magnitude, so histograms need no range and add up."""
_FIRSTS = np.arange(BINS, dtype=np.uint16) << _SHIFT
_CENTRES = np.nan_to_num(
    np.where(np.isinf(_FIRSTS.view(np.float16)), _FIRSTS, _FIRSTS | 1 << _SHIFT - 1).view(np.float16)
).astype(np.float64)
"""What overflows counts as the largest float16."""
SMALLEST_SCALE = 2.0**-14
"""The smallest normal float16. TensorRT refuses a scale that underflows."""
_CLIP_WEIGHT = 2.0
"""Rounding errors cancel, but clipped values all err one way, and new images bring larger ones."""


class GridChoice(NamedTuple):
    """The grid for a tensor."""

    grid: Grid
    error: float = 0.0
    """What it is expected to cost the detections."""


def to_bins(values: Array) -> Array:
    """Each value's histogram bin."""
    with np.errstate(over="ignore"):
        return values.astype(np.float16, copy=False).view(np.uint16) >> _SHIFT


def choose_grid(histogram: Array, *, symmetric: bool, then: Callable[[Array], Array] = np.asarray) -> GridChoice:
    """The int8 or uint8 grid with the least squared error, measured after the activation `then`."""
    used = histogram > 0
    values, importance = _CENTRES[used], histogram[used]
    exact = then(values)
    slopes = importance * np.square((then(values + 1e-3) - then(values - 1e-3)) / 2e-3)

    def clipping(sign: int) -> tuple[Array, Array]:
        """Limits to try on one side of zero, and the error of clipping at each."""
        limits = np.max(sign * values, initial=0) * 1.05 * np.geomspace(1, 1e-4, 200)
        errors = np.square(then(sign * limits)[:, None] - exact) * (sign * values > limits[:, None])
        return limits, _CLIP_WEIGHT * errors @ importance

    (low, low_error), (high, high_error) = clipping(-1), clipping(1)
    scale = np.maximum(low[:, None] / 128, high / 127) if symmetric else (low[:, None] + high) / 255
    scale = np.maximum(scale, SMALLEST_SCALE)
    error = low_error[:, None] + high_error + slopes.sum() * np.square(scale) / 12
    best = np.unravel_index(np.argmin(error), error.shape)
    if symmetric:  # Its graph is float16.
        return GridChoice(Grid.of(float(np.float16(scale[best])), symmetric=True), float(error[best]))
    return GridChoice(Grid.of(scale[best], round(low[best[0]] / scale[best])), float(error[best]))
