"""NMS by ONNX Runtime's operator, which is two to eight times as fast as OpenCV's."""

import numpy as np

from edgeyolo.core import ort
from edgeyolo.core.boxes import Floats
from edgeyolo.core.nms import Groups, Indices
from edgeyolo.graph.graph import Graph

_GROUPS_A_CALL = 32
"""The operator wants a score for every box in every group."""


def write_nms_model() -> bytes:
    """A model of the one node. It is cached with each program, so that running one needs no ONNX library."""
    graph, no_limit = Graph(), [2**31 - 1]
    graph.add("NonMaxSuppression", "boxes", "scores", no_limit, "iou", [0.0], out="kept")
    model = graph.to_onnx(dict.fromkeys(("boxes", "scores", "iou"), (np.float32, None)), ["kept"])
    return bytes(model.SerializeToString())


class OperatorNms:
    """A `BoxNms`, from the model that `write_nms_model` gives."""

    def __init__(self, model: bytes) -> None:
        self._session = ort.open_session(model, threads=1, optimise=False)

    def __call__(self, xyxy: Floats, groups: Groups, threshold: float) -> Indices:
        if len(xyxy) < 2:
            return np.arange(len(xyxy))
        present = np.bincount(groups).nonzero()[0].astype(groups.dtype)
        if len(present) <= _GROUPS_A_CALL:
            kept = self._suppress(xyxy, groups, present, threshold)
        else:
            parts = []
            for start in range(0, len(present), _GROUPS_A_CALL):
                some = present[start : start + _GROUPS_A_CALL]
                rows = np.flatnonzero((groups >= some[0]) & (groups <= some[-1]))
                parts.append(rows[self._suppress(xyxy[rows], groups[rows], some, threshold)])
            kept = np.concatenate(parts)
        kept.sort()
        return kept

    def _suppress(self, xyxy: Floats, groups: Groups, present: Groups, threshold: float) -> Indices:
        # [1, present, N]: 1 in a box's own group. Of equal scores, the operator takes the earlier row first.
        scores = (groups == present[None, :, None]).astype(np.float32)
        feeds = {
            "boxes": np.asarray(xyxy[None], np.float32),
            "scores": scores,
            "iou": np.array([threshold], np.float32),
        }
        kept: Indices = self._session.run(["kept"], feeds)[0][:, 2]
        return kept
