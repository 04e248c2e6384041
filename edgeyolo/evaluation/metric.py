"""The protocols by which detections are scored."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from edgeyolo.errors import UsageError

SIZES = {"all": (0.0, np.inf), "small": (0.0, 32.0**2), "medium": (32.0**2, 96.0**2), "large": (96.0**2, np.inf)}
"""COCO's ranges of object area, in square pixels, with both ends included."""


@dataclass(frozen=True)
class Metric:
    """How detections are matched to labels, and how a precision-recall curve becomes one number."""

    name: str
    ious: tuple[float, ...] = (0.5,)
    recall_points: int | None = None
    """The evenly spaced recalls at which the curve is sampled; None is the whole area under it."""
    max_per_class: int | None = None
    """The most detections of one class that count in one image."""
    voc_rules: bool = False
    """Sides are a pixel longer, the best box is chosen even if it is taken, and difficult boxes are ignored."""
    crowd_regions: bool = False
    """Whether detections that lie inside a crowd are forgiven."""

    @classmethod
    def named(cls, name: str = "coco", iou: float | None = None) -> Metric:
        """A protocol, at its own IoU thresholds or at the one given."""
        if name.lower() not in _METRICS:
            raise UsageError(f"There is no metric {name!r}. Choose from {', '.join(_METRICS)}.")
        if iou is not None and not 0 < iou <= 1:
            raise UsageError(f"--match-iou {iou} is out of range. Give a number above 0, up to 1.")
        metric = _METRICS[name.lower()]
        return metric if iou is None else replace(metric, ious=(iou,))

    @property
    def label(self) -> str:
        """`mAP50-95`, or `mAP50` and the like."""
        return "mAP" + "-".join(dict.fromkeys(f"{100 * iou:g}" for iou in (self.ious[0], self.ious[-1])))

    def __str__(self) -> str:
        ious = " to ".join(dict.fromkeys(f"{iou:g}" for iou in (self.ious[0], self.ious[-1])))
        parts = [f"IoU {ious}", f"{self.recall_points}-point" if self.recall_points else "all-point"]
        if self.max_per_class:
            parts.append(f"up to {self.max_per_class} detections per image and class")
        if self.voc_rules or self.crowd_regions:
            parts.append("difficult boxes ignored" if self.voc_rules else "crowds ignored")
        return f"{self.name}: {', '.join(parts)}"


_METRICS = {
    metric.name: metric
    for metric in (
        Metric("coco", tuple(np.linspace(0.5, 0.95, 10).tolist()), 101, max_per_class=100, crowd_regions=True),
        Metric("voc", voc_rules=True),
        Metric("voc07", recall_points=11, voc_rules=True),
        Metric("continuous"),
    )
}
COCO = _METRICS["coco"]
