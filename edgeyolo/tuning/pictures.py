"""Which pictures INT8 is calibrated on and which the loss is measured on. No picture is in both."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from edgeyolo.calibration.samples import Samples, open_samples
from edgeyolo.core.files import write_atomic
from edgeyolo.core.folders import list_files
from edgeyolo.core.images import images_among
from edgeyolo.core.pictures import at_most
from edgeyolo.core.progress import Progress, track
from edgeyolo.datasets.yolo import split_images
from edgeyolo.errors import InputError, UsageError
from edgeyolo.evaluation.data import Data, require_images
from edgeyolo.evaluation.pictures import Skipped, decode, fingerprint_of
from edgeyolo.export.discovery import find_calibration

logger = logging.getLogger(__name__)

_LENT_SHARE, _MOST_LENT = 4, 100
"""Data that must serve for calibration too gives up one picture in so many, and so many at most."""


@contextmanager
def open_pictures(
    data: Data, calib: Path | None, model: Path, side: int, seed: int, progress: Progress
) -> Iterator[tuple[Samples, Data]]:
    """The calibration samples, and the readable rest of the data."""
    data, fingerprints = _readable(data, progress)
    if source := calib or _found(model, data):
        with open_samples(source, seed, side, progress) as samples:
            unseen = _rows_without(fingerprints, set(samples.fingerprints))
            if 2 * len(unseen) >= len(fingerprints):
                if seen := len(fingerprints) - len(unseen):
                    logger.info("%d picture(s) are not used to check --max-drop, as INT8 is calibrated on them.", seen)
                yield samples, _subset(data, unseen)
                return
        logger.info("Most pictures of --data are in %s too, so it is not used for calibration.", source)

    if len(fingerprints) <= _LENT_SHARE:
        raise InputError(f"{data.path} has only {len(fingerprints)} picture(s). Give 100 or more, and --calib.")
    lent = range(0, len(fingerprints), max(_LENT_SHARE, len(fingerprints) // _MOST_LENT))
    logger.info("INT8 is calibrated on %d pictures of --data, so they are not scored. See --calib.", len(lent))
    with TemporaryDirectory(prefix="edgeyolo-") as scratch:
        folder = Path(scratch, "calibration")
        for row in lent:
            image = at_most(decode(data.pictures[row]), side)
            write_atomic(folder / f"{row}.bmp", cv2.imencode(".bmp", image)[1].tobytes())
        with open_samples(folder, seed, side, progress, title=f"The part of {data.path} for calibration") as samples:
            # `compare` knows a calibration picture by the fingerprint of its original.
            originals = tuple(fingerprints[int(path.stem)] for path in samples.calibration)
            unseen = _rows_without(fingerprints, {fingerprints[row] for row in lent})
            yield replace(samples, fingerprints=originals), _subset(data, unseen)


def _found(model: Path, data: Data) -> Path | None:
    """What an export would calibrate on: a `calibration` folder or the train split, whichever has pictures."""
    if any((folder / "calibration").is_dir() for folder in (model.parent, Path())):
        folder = find_calibration(model, None)
        if images_among(list_files(folder)):
            return folder
    if data.path.suffix.lower() in (".yaml", ".yml"):
        with suppress(InputError, UsageError):
            return data.path if split_images(data.path, "train") else None
    return None


def _readable(data: Data, progress: Progress) -> tuple[Data, list[str]]:
    """The data less the pictures that cannot be scored, and the fingerprint of each that is left."""
    if data.dataset:
        require_images(data.dataset)
    fingerprints, skipped = {}, []
    for row, picture in enumerate(track(data.pictures, "Reading", len(data.pictures), progress)):
        try:
            data.labels(row, image := decode(picture))
            fingerprints[row] = fingerprint_of(picture, image)
        except InputError as error:
            skipped.append(Skipped(str(picture), str(error)))
    if not fingerprints:
        raise data.unusable([picture.reason for picture in skipped])
    return _subset(replace(data, unread=[*data.unread, *skipped]), list(fingerprints)), list(fingerprints.values())


def _rows_without(fingerprints: Sequence[str], unwanted: Collection[str]) -> list[int]:
    return [row for row, fingerprint in enumerate(fingerprints) if fingerprint not in unwanted]


def _subset(data: Data, rows: Sequence[int]) -> Data:
    if data.dataset:
        return replace(Data.of(data.dataset[rows]), unread=data.unread)
    return replace(data, pictures=[data.pictures[row] for row in rows])
