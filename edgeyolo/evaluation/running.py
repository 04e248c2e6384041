"""Running a detector over pictures, and scoring it on a dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgeyolo.datasets import Dataset
from edgeyolo.datasets.dataset import Labels
from edgeyolo.detections import Detections
from edgeyolo.errors import InputError
from edgeyolo.evaluation.classes import class_map, renumbered
from edgeyolo.evaluation.metric import COCO, Metric
from edgeyolo.evaluation.score import Score
from edgeyolo.images import Image, fingerprint, read_image
from edgeyolo.progress import Progress, silent, track
from edgeyolo.runtime.detector import Detector, Worker
from edgeyolo.spec import Shape

SCORING_CONF = 0.001
"""mAP is the area under the whole curve, so a detector must report nearly everything."""


@dataclass(frozen=True)
class Run:
    """What a detector made of each picture."""

    found: Sequence[Detections]
    shapes: Sequence[Shape]
    fingerprints: Sequence[str]


def detect_all(detector: Detector, pictures: Iterable[Path | Image], count: int, stage: str, progress: Progress) -> Run:
    """Detect in each picture. Files are decoded by the workers, side by side."""

    def job(worker: Worker, picture: Path | Image) -> tuple[Detections, Shape, str]:
        image = read_image(picture) if isinstance(picture, Path) else picture
        return worker(image).found, (image.shape[0], image.shape[1]), fingerprint(image)

    return Run(*zip(*track(detector.map(job, pictures), stage, count, progress), strict=True))


def require_images(dataset: Dataset) -> None:
    """Refuse a dataset that lacks pictures, before any time is spent on it."""
    if missing := [path for path in dataset.images if not path.is_file()]:
        raise InputError(
            f"{len(missing)} of the {len(dataset)} images of {dataset.path} are missing, such as {missing[0].name}. "
            "Put them beside the labels, or in a folder named images next to them."
        )


def truth_of(dataset: Dataset, shapes: Sequence[Shape]) -> list[Labels]:
    """Each image's labels in pixels."""
    return [sample.in_pixels(shape).labels for sample, shape in zip(dataset.samples, shapes, strict=True)]


def evaluate(
    detector: Detector, dataset: Dataset, *, metric: Metric = COCO, stage: str = "Scoring", progress: Progress = silent
) -> Score:
    """Score a detector, which was opened with `conf=SCORING_CONF`, on a dataset."""
    mapping = class_map(detector.spec, dataset.names, dataset.used_classes, "The model", str(dataset.path))
    require_images(dataset)
    run = detect_all(detector, dataset.images, len(dataset), stage, progress)
    return Score(renumbered(run.found, mapping), truth_of(dataset, run.shapes), metric)
