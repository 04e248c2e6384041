"""Class-aware non-maximum suppression: no time limit, and memory in proportion to the number of boxes."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeyolo.detections import Detections

_GROUP = 128
"""Boxes to a call. Within a call each box meets every kept one, of any class; each call costs Python's time."""
_REACH = 2.0**20
"""No coordinate is further from zero. In float64, classes this far apart keep their precision."""
_TO_XYWH = np.array([[1, 0, -1, 0], [0, 1, 0, -1], [0, 0, 1, 0], [0, 0, 0, 1]], np.float64)
_SMALLEST = np.array([-np.inf, -np.inf, 1e-4, 1e-4])
"""OpenCV takes any two empty boxes for the same one."""


def nms(found: Detections, threshold: float) -> NDArray[np.intp]:
    """The rows that greedy suppression keeps, best first; of equal scores, the earlier row wins."""
    xywh = np.maximum(found.xyxy.dot(_TO_XYWH), _SMALLEST)
    xywh[:, 0] += found.class_id * (2 * _REACH)
    scores = np.maximum(found.confidence, 1e-37, dtype=np.float32)  # OpenCV drops a score of zero.
    if len(found) <= _GROUP:
        return _suppress(xywh, scores, threshold)
    by_class = np.argsort(found.class_id.astype(np.uint16), kind="stable")
    classes = found.class_id[by_class]
    cuts = np.unique(np.searchsorted(classes, classes[_GROUP::_GROUP]))
    groups = np.split(by_class, cuts[cuts > 0])
    kept = np.concatenate([rows[_suppress(xywh.take(rows, 0), scores[rows], threshold)] for rows in groups])
    return kept[np.lexsort((kept, -scores[kept]))]


def _suppress(xywh: NDArray[np.float64], scores: NDArray[np.float32], threshold: float) -> NDArray[np.intp]:
    """OpenCV's compiled loop beats any arrangement of numpy calls below a few thousand boxes."""
    boxes = xywh.tolist()  # Its bindings read a list faster than an array.
    return np.asarray(cv2.dnn.NMSBoxes(boxes, scores, 0.0, threshold), np.intp).ravel()  # type: ignore[arg-type]
