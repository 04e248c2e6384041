"""Fixed places for the tensors that pass between stages.

ONNX Runtime then neither allocates them nor wraps them for Python on every run, and as a dead tensor's place is taken
by the next, they stay in the CPU's caches.
"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ALIGNMENT = 64
_MOST_SHAPES = 16
_SMALL = 0.5
_SIGHTINGS = 3
"""Binding costs about what two runs gain, so an input shape is bound once it has come this often."""

Array = NDArray[Any]
Kind = tuple[tuple[int, ...], np.dtype[Any]]
"""A tensor's shape and type."""
Lifetime = tuple[int, int]
"""The stage that writes a tensor, and the last one that reads it."""


class Workspace:
    """One lane's memory, and what has been bound to it for each input shape."""

    def __init__(self) -> None:
        self._memory = np.empty(0, np.uint8)
        self._bound: dict[object, Any] = {}
        self._seen: Counter[object] = Counter()
        self._process = os.getpid()
        self._latest = self._largest = 0

    def is_odd_piece(self, size: int) -> bool:
        """Note an input's size, and say whether it is a small one among large ones, as a changed region's is."""
        before, self._latest, self._largest = self._latest, size, max(self._largest, size)
        return size != before and size < _SMALL * self._largest

    def bound(self, shape: object) -> Any:
        """What `keep` was given for this shape, or None."""
        if self._process != os.getpid():  # A forked child has sessions of its own.
            self._process, self._bound = os.getpid(), {}
        return self._bound.get(shape)

    def is_due(self, shape: object) -> bool:
        """Count an unbound run, and say whether to bind its shape."""
        if len(self._seen) > 4 * _MOST_SHAPES:
            self._seen.clear()
        self._seen[shape] += 1
        return self._seen[shape] >= _SIGHTINGS and len(self._bound) < _MOST_SHAPES

    def keep(self, shape: object, bound: object) -> None:
        """Remember what was bound to the arrays that `place` last gave."""
        self._bound[shape] = bound

    def place(self, kinds: Mapping[str, Kind], lifetimes: Mapping[str, Lifetime]) -> dict[str, Array]:
        """An array for each tensor, given in the order of writing. Those whose lives do not meet may share memory."""
        sizes = {name: int(np.prod(shape)) * dtype.itemsize for name, (shape, dtype) in kinds.items()}
        starts: dict[str, int] = {}
        for name, size in sizes.items():
            alive = [other for other in starts if lifetimes[other][1] >= lifetimes[name][0]]
            starts[name] = _first_gap(sorted((starts[other], starts[other] + sizes[other]) for other in alive), size)
        needed = max(starts[name] + size for name, size in sizes.items())
        if needed > len(self._memory):
            self._bound.clear()
            memory = np.empty(needed + _ALIGNMENT, np.uint8)
            self._memory = memory[-memory.ctypes.data % _ALIGNMENT :]
        return {name: np.ndarray(shape, dtype, self._memory, starts[name]) for name, (shape, dtype) in kinds.items()}


def _first_gap(taken: Sequence[tuple[int, int]], size: int) -> int:
    start = 0
    for first, end in taken:
        if start + size <= first:
            break
        start = max(start, end + -end % _ALIGNMENT)
    return start
