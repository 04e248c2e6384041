"""A picture in memory: an array, or a decoded frame that is converted only as far as it is needed."""

from typing import Protocol

import cv2
import numpy as np

from edgeyolo.core.images import Image

_WIDEST_TO_PICK = 2**14
"""OpenCV's exact nearest neighbour counts columns in 16.16 fixed point."""


class Scalable(Protocol):
    """A picture that is cheaper to scale than to turn into a full-size BGR array, such as a decoded video frame."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Height and width come first."""

    def bgr(self) -> Image:
        """The whole picture as a new array."""

    def scale_into(self, window: Image) -> None:
        """Fill a BGR view, whose rows may have gaps between them, as `scale_into` below would."""


Picture = Image | Scalable


def scale_into(image: Image, window: Image) -> None:
    """Scale bilinearly, as YOLOs are trained, straight into `window`."""
    (height, width), method = window.shape[:2], cv2.INTER_LINEAR
    ratio, rest = divmod(len(image), height)
    if ratio % 2 and not rest:  # As from 1080 rows to 360: each new row is exactly an old one, so skip the others.
        image = image[ratio // 2 :: ratio]
        if image.shape[1] == ratio * width <= _WIDEST_TO_PICK:  # So is each new column.
            method = cv2.INTER_NEAREST_EXACT
    cv2.resize(image, (width, height), dst=window, interpolation=method)


def at_most(picture: Picture, longest_side: int) -> Image:
    """The picture in its own proportions, scaled down if it is larger. An array that fits is not copied."""
    height, width = picture.shape[:2]
    gain = longest_side / max(height, width)
    if gain >= 1:
        return picture if isinstance(picture, np.ndarray) else picture.bgr()
    smaller = np.empty((max(1, round(height * gain)), max(1, round(width * gain)), 3), np.uint8)
    if isinstance(picture, np.ndarray):
        scale_into(picture, smaller)
    else:
        picture.scale_into(smaller)
    return smaller
