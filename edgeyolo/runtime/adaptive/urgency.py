"""When a picture that has changed must be shown to the network."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy import count_nonzero
from numpy.typing import NDArray

from edgeyolo.core.boxes import Floats
from edgeyolo.runtime.adaptive.glance import Mask, grown, with_boxes
from edgeyolo.runtime.adaptive.objects import NAMED, STRONG, unease

PATIENCE_S = 0.2
"""No change waits longer than this for the network."""
ROUNDING_S = 2e-3
"""Of frames' times."""
HALO = -2, -2, 2, 2
"""Added to a box's cells, it takes in the change that its object makes just outside it."""

_MOST_RISK = 0.5
"""Each carried frame adds a risk from 0 to 1, and at this sum the network runs early."""
_CAMERA_MOVES = 0.2
"""Change outside the strong boxes that covers this share of the picture is the camera's, or the light's."""
_LARGE = 0.01
"""From this share of the picture, a stranger is too large to be judged from a region around its moving parts."""
_LINGER_S = 1.0
"""For so long after the network has named something that moves, any stranger may be that."""
# These are shares of the stark change.
_UNNAMED = 0.5
"""Outside all strong boxes: then there is a stranger, which the network may name at any moment."""
_FRESH = 0.15
"""There, and where only objects changed anything before: then the stranger is not a tree in the wind."""
_SUSPECTED = 0.25
"""Inside weak boxes alone: then the network is about to make up its mind."""


class Need(IntEnum):
    """What the network must see of a frame."""

    NOTHING = 0
    CHANGES = 1
    WHOLE = 2


@dataclass(frozen=True)
class Stir:
    """How a frame differs from what the network last saw."""

    changed: Mask
    stark: Mask
    """The changed cells that no soft shadow explains."""
    boxes: NDArray[np.intp]
    """[N, 4] the cells of each object that has changed."""
    confidence: Floats
    doubt: Floats


class Urgency:
    """Weighs each frame's changes, from one look at the whole picture on."""

    def __init__(self, grid: tuple[int, ...], now_s: float) -> None:
        self._restless: Mask = np.zeros(grid, np.uint8)
        """The cells that had changed at any look so far, with no object to explain it."""
        self._looked_s, self._named_s, self._changed_s = now_s, -math.inf, math.inf
        self._risk = 0.0

    def calm(self) -> None:
        """Note a frame in which nothing needs a look."""
        self._changed_s = math.inf

    def looked(self, changed: Mask, strong: NDArray[np.intp], now_s: float) -> None:
        """Note that the network has seen these changes. `strong` are the cells of the objects before it and after."""
        self._restless |= grown(with_boxes(changed, strong + HALO, 0), 1)
        self._looked_s, self._changed_s, self._risk = now_s, math.inf, 0.0

    def fresh(self, changed: Mask) -> Mask:
        """Those of these cells that are not restless, as a clock's or a tree's are."""
        return (changed > self._restless).view(np.uint8)

    def weigh(self, stir: Stir, now_s: float, step_s: float) -> Need:
        """What this frame needs. `step_s` is the time since the frame before, and so the likely wait for the next."""
        strong = stir.confidence >= STRONG
        unnamed = with_boxes(stir.changed, stir.boxes[strong] + HALO, 0)
        self._changed_s = min(self._changed_s, now_s)
        self._risk += unease(stir.doubt, stir.confidence)
        if (stir.confidence >= NAMED).any():
            self._named_s = now_s

        stranger, stark = unnamed & stir.stark, count_nonzero(stir.stark)
        size = count_nonzero(stranger)
        if size > _UNNAMED * stark and count_nonzero(unnamed) < _CAMERA_MOVES * unnamed.size:
            if now_s - self._named_s < _LINGER_S and not strong.any():
                return Need.WHOLE
            if count_nonzero(self.fresh(stranger)) >= _FRESH * stark:
                return Need.WHOLE if size >= _LARGE * stranger.size else Need.CHANGES

        suspected = size - count_nonzero(with_boxes(stranger, stir.boxes[~strong], 0)) > _SUSPECTED * stark
        last_chance = now_s + step_s - self._changed_s > PATIENCE_S + ROUNDING_S
        # After a calm spell, the network might have named this before it changed enough to count.
        due = unnamed.any() and now_s - self._looked_s > PATIENCE_S + ROUNDING_S
        return Need.CHANGES if suspected or last_chance or due or self._risk >= _MOST_RISK else Need.NOTHING
