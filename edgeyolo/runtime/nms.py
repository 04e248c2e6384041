"""Class-aware non-maximum suppression."""

import numpy as np
from numpy.typing import NDArray

from edgeyolo.boxes import iou
from edgeyolo.detections import Detections


def nms(found: Detections, threshold: float, limit: int | None = None) -> NDArray[np.intp]:
    """The rows that greedy suppression keeps, best first."""
    order = np.argsort(-found.confidence, kind="stable")
    kept = []
    while len(order) and len(kept) != limit:
        best, order = order[0], order[1:]
        kept.append(best)
        same = found.class_id[order] == found.class_id[best]
        same[same] = iou(found.xyxy[best], found.xyxy[order[same]]) > threshold
        order = order[~same]
    return np.array(kept, np.intp)
