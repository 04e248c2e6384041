"""The pictures on which the models disagree most."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from edgeyolo.agreement import overlap
from edgeyolo.detections import Detections
from edgeyolo.evaluation.pictures import decode, to_jpeg
from edgeyolo.evaluation.results import Comparison
from edgeyolo.evaluation.thresholds import same_objects, strongest

_SHOWN = 6
_SIDE = 720
"""The longest side of a picture on the page."""


@dataclass(frozen=True)
class Mark:
    """A box on a picture of the page."""

    xyxy: list[float]
    text: str
    kind: Literal["both", "only", "missed"]
    """Reported by both models, by this one only, or by the other while this one's score is under the threshold."""


@dataclass(frozen=True)
class Disagreement:
    """One picture, with the reference's boxes and another model's."""

    name: str
    jpeg_base64: str
    width: int
    height: int
    sides: list[tuple[str, list[Mark]]]


def disagreements(comparison: Comparison) -> list[Disagreement]:
    """The worst pictures, each with the model that strays furthest on it."""
    first, *others = comparison.models
    parent, costs = strongest(first.found), np.zeros((len(others), len(comparison.pictures)))
    children = [strongest(model.found) for model in others]
    for row, picture in enumerate(comparison.pictures):
        if not isinstance(picture, Path) or picture.is_file():  # Results files are scored without pictures.
            for column, child in enumerate(children):
                shared, total = overlap(parent[row], child[row], comparison.conf)
                costs[column, row] = total - shared
    worst, shown = costs.max(axis=0, initial=0), []
    for row in np.argsort(-worst, kind="stable")[: min(_SHOWN, int((worst > 1e-3).sum()))]:
        column, image = int(costs[:, row].argmax()), decode(comparison.pictures[row])
        gain = _SIDE / max(image.shape[:2])
        width, height = (max(1, round(side * gain)) for side in image.shape[1::-1])
        if gain < 1:
            image = np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
        before, after = parent[row], children[column][row]
        sides = [
            (first.name, _marks(comparison, before, after, gain)),
            (others[column].name, _marks(comparison, after, before, gain)),
        ]
        encoded = base64.b64encode(to_jpeg(image, 80)).decode()
        shown.append(Disagreement(comparison.pictures[row].name, encoded, width, height, sides))
    return shown


def _marks(comparison: Comparison, ours: Detections, theirs: Detections, gain: float) -> list[Mark]:
    ours, theirs = (found[found.confidence >= comparison.conf / 4] for found in (ours, theirs))
    rows, partners = same_objects(ours, theirs)
    reported, echoed = ours.confidence >= comparison.conf, np.zeros(len(ours), bool)
    echoed[rows] = theirs.confidence[partners] >= comparison.conf
    marks = [
        Mark(
            (ours.xyxy[row] * gain).tolist(),
            f"{comparison.name_of(ours.class_id[row])} {ours.confidence[row]:.2f}",
            "missed" if not reported[row] else "both" if echoed[row] else "only",
        )
        for row in np.flatnonzero(reported | echoed)
    ]
    return sorted(marks, key=lambda mark: mark.kind)
