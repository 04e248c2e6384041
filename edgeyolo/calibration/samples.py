"""Choosing varied calibration pictures from a folder, a video or a data.yaml, and keeping some back for checks."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from edgeyolo.core.files import write_atomic
from edgeyolo.core.images import Image, fingerprint, is_image, list_images, read_image
from edgeyolo.core.pictures import at_most
from edgeyolo.core.progress import Progress, track
from edgeyolo.errors import InputError

logger = logging.getLogger(__name__)

_CALIBRATE, _HOLD_OUT = 128, 16
_POOL = 320
"""Pictures looked at, however many there are."""
_ADVISED = 50
_SAME = 6
"""Two pictures are near-duplicates if no cell of their 32 x 32 thumbnails differs by this many levels."""

Cut = Callable[[Image], list[Image]]
"""What the network is shown of a picture."""


@dataclass(frozen=True)
class Samples:
    """Picture files, which are read again when they are needed."""

    calibration: list[Path]
    held_out: list[Path]
    fingerprints: tuple[str, ...]
    """Of the pictures in `calibration`."""


@contextmanager
def open_samples(
    source: Path,
    seed: int,
    longest_side: int,
    progress: Progress,
    held_out_side: int = 0,
    cut: Cut | None = None,
    *,
    title: str = "",
) -> Iterator[Samples]:
    """The samples for a seed.

    A video's frames are kept until the block ends, at `longest_side`; those held out at `held_out_side` if it is more.
    With `cut`, the samples are parts of the pictures, and no picture gives parts to both sides.
    `title` is what messages call a source whose path would mean nothing to the user.
    """
    if not source.exists():
        raise InputError(f"There is nothing at {source}. Give --calib a folder of images, a video or a data.yaml.")
    rng = np.random.default_rng(seed)
    with TemporaryDirectory(prefix="edgeyolo-") as scratch:
        files, sides = _image_files(source), sorted({longest_side, max(longest_side, held_out_side)})
        pool = _read(files, rng) if files else _frames(source, rng, Path(scratch), [] if cut else sides)
        parts: dict[Path, list[Path]] = {}
        if cut:
            each = -(-(_CALIBRATE + _HOLD_OUT) // len(files)) if files else 1
            pool = _saving_parts(pool, cut, each, rng, Path(scratch), parts)
        seen = [
            (path, fingerprint(image), _thumbnail(image))
            for path, image in track(pool, "Choosing pictures", min(len(files), _POOL) if files else None, progress)
        ]
        chosen = [seen[index] for index in _varied([thumbnail for _, _, thumbnail in seen], rng)]
        if len(chosen) < 2:
            raise InputError(
                f"{title or source} has {len(chosen)} distinct readable picture(s). Give 2 at the very least, one to "
                f"calibrate on and one to check on, and better {_ADVISED} or more, like those that the model will "
                "see."
            )
        if sum(len(parts.get(path, [path])) for path, _, _ in chosen) < _ADVISED:
            logger.warning(
                "%s has only %d distinct pictures; INT8 is safer with %d or more.",
                title or source,
                len(chosen),
                _ADVISED,
            )
        chosen = [chosen[index] for index in rng.permutation(len(chosen))]
        held = max(1, min(_HOLD_OUT, len(chosen) // 6))
        paths, fingerprints, _ = zip(*chosen, strict=True)
        if cut:
            for_calibration, for_checks = (_in_turn(parts, side) for side in (paths[held:], paths[:held]))
            yield Samples(for_calibration[:_CALIBRATE], for_checks[:_HOLD_OUT], fingerprints[held:])
            return
        held_out = [path if files else path.with_suffix("").with_suffix(f".{sides[-1]}.bmp") for path in paths[:held]]
        yield Samples(list(paths[held:]), held_out, fingerprints[held:])


def _saving_parts(
    pool: Iterator[tuple[Path, Image]],
    cut: Cut,
    each: int,
    rng: np.random.Generator,
    scratch: Path,
    saved: dict[Path, list[Path]],
) -> Iterator[tuple[Path, Image]]:
    """Passes the pictures on, and notes in `saved` the files of up to `each` random parts of each."""
    for number, (path, image) in enumerate(pool):
        parts = cut(image)
        drawn = {scratch / f"{number}-{index}.bmp": parts[index] for index in rng.permutation(len(parts))[:each]}
        for file, part in drawn.items():
            write_atomic(file, cv2.imencode(".bmp", part)[1].tobytes())
        saved[path] = list(drawn)
        yield path, image


def _in_turn(parts: dict[Path, list[Path]], pictures: Sequence[Path]) -> list[Path]:
    """Every picture's first part, then every picture's second, and so on."""
    return [part for turn in zip_longest(*(parts[picture] for picture in pictures)) for part in turn if part]


def _image_files(source: Path) -> list[Path] | None:
    if source.is_dir():
        return list_images(source)
    if source.suffix.lower() in (".yaml", ".yml"):
        from edgeyolo.datasets.yolo import split_images

        return split_images(source, "train")
    return [source] if is_image(source) else None


def _spread(count: int, rng: np.random.Generator) -> list[int]:
    """At most `_POOL` positions, one from each equal stretch."""
    edges = np.linspace(0, count, min(count, _POOL) + 1).astype(int)
    return [int(position) for position in rng.integers(edges[:-1], edges[1:])]


def _read(files: Sequence[Path], rng: np.random.Generator) -> Iterator[tuple[Path, Image]]:
    for index in _spread(len(files), rng):
        try:
            yield files[index], read_image(files[index])
        except InputError as error:
            logger.warning("Left out of calibration: %s", error)


def _frames(source: Path, rng: np.random.Generator, scratch: Path, sides: list[int]) -> Iterator[tuple[Path, Image]]:
    """Frames, each saved as `INDEX.SIDE.bmp` for every side, with the path for the first."""
    from edgeyolo.sources.video import VideoFile

    video = VideoFile(source)
    wanted, index = set(_spread(video.count(), rng)), 0
    try:
        for index, (_, frame) in enumerate(video):
            if index in wanted:
                image, paths = frame.bgr(), [scratch / f"{index}.{side}.bmp" for side in sides]
                for path, side in zip(paths, sides, strict=True):
                    write_atomic(path, cv2.imencode(".bmp", at_most(image, side))[1].tobytes())
                yield paths[0] if paths else scratch / str(index), image
    except InputError as error:
        if not index:
            raise
        logger.warning("Only the first %d frames serve for calibration. %s", index + 1, error)


def _thumbnail(image: Image) -> Image:
    return np.asarray(cv2.resize(cv2.resize(image, (256, 256)), (32, 32), interpolation=cv2.INTER_AREA))


def _varied(thumbnails: list[Image], rng: np.random.Generator) -> list[int]:
    """Draw each picture with odds that grow with its distance from those drawn so far, as k-means++ does."""
    pictures = np.array(thumbnails, np.float32).reshape(len(thumbnails), 32 * 32 * 3)
    odds = np.full(len(pictures), 255.0**2)
    chosen: list[int] = []
    while odds.any() and len(chosen) < _CALIBRATE + _HOLD_OUT:
        chosen.append(int(rng.choice(len(odds), p=odds / odds.sum())))
        difference = np.abs(pictures - pictures[chosen[-1]])
        odds = np.minimum(odds, np.square(difference).mean(1) * (difference.max(1) >= _SAME))
    return chosen
