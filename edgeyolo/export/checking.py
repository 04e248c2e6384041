"""The check that each file passes before it takes its name, and the agreement that is printed for it."""

import logging
from collections.abc import Callable, Iterable
from functools import cached_property

from edgeyolo.core.detections import Detections
from edgeyolo.core.images import Image
from edgeyolo.evaluation.collapse import collapsed_by_detections
from edgeyolo.graph.network import Network
from edgeyolo.runtime.check import CONF, agreement_with, detect_each, require_agreement, synthetic_pictures
from edgeyolo.runtime.detector import Detector

logger = logging.getLogger(__name__)

_ENOUGH = 20
"""Confident detections: well above the number under which the check turns to faint ones."""


def detect(network: Network, images: Iterable[Image], floor: float) -> list[Detections]:
    """What a network finds in each picture, down to a score of `floor`."""
    with Detector(network, conf=floor) as detector:
        return detect_each(detector, images)


def baseline(network: Network, images: Callable[[], Iterable[Image]]) -> tuple[list[Detections], float]:
    """The detections to measure agreement with, and their floor. Faint ones are sought only if they must stand in."""
    found = detect(network, images(), CONF / 4)
    if sum(int((each.confidence >= CONF).sum()) for each in found) >= _ENOUGH:
        return found, CONF / 4
    return detect(network, images(), 0.0), 0.0


class Checker:
    """Measures networks against `given`, the model at its own size. `resized` is that model at the export's size.

    `images` are read at the first check, so that they take no memory during calibration.
    """

    def __init__(self, given: Network, resized: Network, images: Iterable[Image]) -> None:
        self._given, self._resized, self._unread = given, resized, images

    @property
    def synthetic(self) -> bool:
        """Whether synthetic pictures stand in, as none were given."""
        return not self._real

    @cached_property
    def images(self) -> list[Image]:
        """The pictures to check on."""
        return self._real or synthetic_pictures(self._given.spec.shape, 2)

    @cached_property
    def _real(self) -> list[Image]:
        return list(self._unread)

    @cached_property
    def _baselines(self) -> tuple[list[Detections], list[Detections], float]:
        """What the model finds at its own size and at the export's, and the floor for others."""
        original, floor = baseline(self._given, lambda: self.images)
        if len(self.images) > 2 and agreement_with(original, original)[1]:
            logger.warning(
                "The model detects next to nothing in the %d pictures that files are checked on. Give more pictures "
                "of its own classes, or INT8 may lose accuracy unseen.",
                len(self.images),
            )
        if self._resized.spec == self._given.spec:
            return original, original, floor
        same_size, its_floor = baseline(self._resized, lambda: self.images)
        return original, same_size, min(floor, its_floor)

    def agreement(self, network: Network, name: str) -> float:
        """With the model as it was given. A precision that has collapsed is an error, but the size was asked for."""
        original, same_size, floor = self._baselines
        found = detect(network, self.images, floor)
        require_agreement(same_size, found, name)
        if not self.synthetic:
            for lost in collapsed_by_detections(zip(original, found, strict=True), CONF):
                if lost.certain:
                    logger.warning(
                        "%s has lost the class %s: %s.", name, self._given.spec.name_of(lost.class_id), lost.evidence
                    )
        return agreement_with(original, found)[0]
