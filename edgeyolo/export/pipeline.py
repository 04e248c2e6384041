"""The export: read, calibrate, write, and check each file before any takes its final name."""

from __future__ import annotations

import logging
import math
import shlex
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from edgeyolo.backends import default_target, tensorrt_status
from edgeyolo.calibration.layout import Layout
from edgeyolo.calibration.samples import open_samples
from edgeyolo.core.files import StrPath
from edgeyolo.core.images import Image, read_image
from edgeyolo.core.keywords import checked
from edgeyolo.core.pictures import at_most
from edgeyolo.core.progress import Progress, silent, track
from edgeyolo.core.redaction import redact, refuse_url
from edgeyolo.core.spec import ImageSize, ModelSpec, parse_imgsz
from edgeyolo.datasets import Dataset
from edgeyolo.errors import UsageError
from edgeyolo.export import int8 as quantising
from edgeyolo.export.budget import Budget
from edgeyolo.export.checking import Checker
from edgeyolo.export.discovery import find_calibration, find_model, output_folder, usable_dataset
from edgeyolo.export.layouts import LAYOUTS
from edgeyolo.export.plain import DEEPSTREAM, PLAIN
from edgeyolo.export.precisions import to_fp16
from edgeyolo.export.saving import Names, Saver, Written, kind_of
from edgeyolo.export.triton import Repository
from edgeyolo.graph.network import Network
from edgeyolo.readers.hub import local_model
from edgeyolo.readers.loading import load_network, source_name
from edgeyolo.readers.options import ReadKeywords, read_options
from edgeyolo.runtime.selection import require_tile
from edgeyolo.runtime.tiles.grid import grid

if TYPE_CHECKING:
    from typing_extensions import Unpack

logger = logging.getLogger(__name__)

_CHECKED = 16
"""Pictures of `data` that files are checked on, where there are no calibration pictures."""


@checked
def export_model(
    model: StrPath | None = None,
    *,
    fp16: bool = False,
    int8: bool = False,
    calib: StrPath | None = None,
    data: StrPath | None = None,
    max_drop: float | None = None,
    target: str = "auto",
    imgsz: int | str | Sequence[int] | None = None,
    tile: int | None = None,
    seed: int = 0,
    out: StrPath | None = None,
    plain: bool = False,
    deepstream: bool = False,
    triton: StrPath | None = None,
    progress: Progress = silent,
    on_written: Callable[[Written], None] | None = None,
    **reading: Unpack[ReadKeywords],
) -> list[Path]:
    """Write `NAME.fp32.onnx` and the other precisions asked for, and return their paths in that order.

    Each file is kept once it has passed its checks. If one fails, the others are finished and then its error is raised.

    Args:
        model: Any float model. The default is the only one in the current folder.
        calib: A folder of images, a video or a data.yaml. The default is a folder named `calibration`.
        data: The dataset on which `max_drop` is measured.
        max_drop: The most points that a file may lose against `model` at its own size: of mAP50-95 if `data` has
            labels, else of agreement.
        target: `cpu`, `tensorrt`, `both`, or `auto` for TensorRT where it can run; there, engines are built too.
        imgsz: The input's longest side, or a `(height, width)` that is then used for every picture.
        tile: Calibrate and check on the tiles that `Detector(tile=...)` shows the network.
        seed: The same inputs and seed give the same files.
        out: The folder to write to. The default is the model's.
        plain: Also write each graph with the usual YOLO interface, for other runtimes.
        deepstream: Also write each graph that TensorRT can run with the output that DeepStream-Yolo reads.
        triton: Also put each graph and engine into this model repository for Triton Inference Server.
        progress: Told of each step.
        on_written: Told of each file, with the results of its checks.
        **reading: `family`, `names` and `head`: what the model's file does not say itself.
    """
    for value, option in ((calib, "--calib"), (data, "--data"), (out, "--out"), (triton, "--triton")):
        refuse_url(value, option)
    layouts, size, options = _layouts(target), parse_imgsz(imgsz), read_options(reading, export_model)
    _check_options(int8, calib, data, max_drop, seed)
    require_tile(tile)
    if tile and data is not None and max_drop is not None:
        raise UsageError(
            "--max-drop is not measured on --data in tiles. Export with --calib in its place, "
            f"and then hold the files to the budget with `edgeyolo compare --tile {tile} --max-drop {max_drop:g}`."
        )
    source = find_model(Path()) if model is None else local_model(model)
    given = load_network(source, options)
    if tile and size is None and given.spec.resizable and not given.spec.pinned:
        given = _resized(given, source, tile)  # Tiles keep their scale, so this is the size that it runs at.
    network = _resized(given, source, size)
    cut = partial(_tiles_of, tile, network.spec) if tile else None

    forms = [form for form, wanted in ((PLAIN, plain), (DEEPSTREAM, deepstream)) if wanted]
    for form in forms:
        form.require_suited(network.spec)
    repository = None if triton is None else Repository(Path(triton), source_name(source))
    names = Names(output_folder(model or source, out) / source_name(source), source, forms, repository)
    for kind in ["fp32", *["fp16"] * fp16, *(f"int8{layout.suffix}" for layout in layouts if int8)]:
        names.require_free(kind)

    labels = None if data is None else Path(data)
    pictures = Path(calib) if calib is not None else find_calibration(source, labels) if int8 else None
    check_side = max(*given.spec.shape, *network.spec.shape)
    side = max(network.spec.shape) if int8 else check_side
    with open_samples(pictures, seed, side, progress, check_side, cut) if pictures else nullcontext() as samples:
        # INT8 looks better than it is on the pictures that it was calibrated on.
        measured_on: Dataset | list[Path] = []
        if labels and max_drop is not None:
            measured_on = usable_dataset(labels, samples.fingerprints if samples and int8 else ())
        elif samples:
            measured_on = samples.held_out if int8 else samples.held_out + samples.calibration
        files = measured_on.images if isinstance(measured_on, Dataset) else measured_on
        checked_on = samples.held_out if samples else files[:_CHECKED]
        checker = Checker(given, network, (at_most(read_image(path), check_side) for path in checked_on))
        budget = None if max_drop is None else Budget(max_drop, given, network, measured_on, progress, searching=int8)

        saver = Saver(names, checker, network if fp16 or int8 else None, on_written)
        statistics = None
        if int8 and samples:  # It needs the most memory, so it comes before the checks have taken any.
            with saver.attempt():
                statistics = quantising.calibrate(network, samples, seed, progress)
        if fp16 or not int8:
            with saver.attempt():
                in_float = to_fp16(network) if fp16 else network
                saver.save(in_float, budget.require(in_float) if budget else None)
        if statistics and samples:
            for layout in track(layouts, "Rounding and checking", len(layouts), progress):
                with saver.attempt():
                    saver.save(*quantising.quantise(network, statistics, samples, layout, budget))
        if any(layout.needs_engine for layout in layouts):
            _build_engines(saver, repository, checker.images, progress)
    return saver.finish()


def _tiles_of(side: int, spec: ModelSpec, image: Image) -> list[Image]:
    tiles = grid((image.shape[0], image.shape[1]), side, spec, spec.shape if spec.pinned else max(spec.shape))
    return [at_most(tile.pixels(image), max(side, *spec.shape)) for tile in tiles]


def _layouts(target: str) -> list[Layout]:
    if target == "both":
        return list(LAYOUTS.values())
    if target != "auto" and target not in LAYOUTS:
        raise UsageError(f"--target {redact(str(target))} is not a back end. Give auto, {', '.join(LAYOUTS)} or both.")
    return [LAYOUTS[default_target() if target == "auto" else target]]


def _check_options(int8: bool, calib: StrPath | None, data: StrPath | None, max_drop: float | None, seed: int) -> None:
    if max_drop is not None and not 0 <= max_drop < math.inf:
        raise UsageError(f"--max-drop {max_drop} is not a budget. Give points of mAP, such as 0.5.")
    if max_drop is not None and not int8 and data is None and calib is None:
        raise UsageError("--max-drop needs pictures to measure on. Give --data, or --calib as for --int8.")
    if max_drop is None and data is not None:
        if not int8:
            raise UsageError("--data is where a budget is measured. Add --max-drop, or --int8 to calibrate on it.")
        logger.info("--data is used only with --max-drop, so no mAP is measured.")
    if seed < 0:
        raise UsageError(f"--seed {seed} is negative. Give 0 or more.")


def _resized(given: Network, source: Path, size: ImageSize | None) -> Network:
    spec = given.spec
    if spec.precision != "fp32":
        raise UsageError(f"{source} is {spec.precision.upper()} already. Export the model that it was made from.")
    pinned = spec.pinned if size is None else isinstance(size, tuple)
    return replace(given, spec=replace(spec, shape=spec.input_shape(size), pinned=pinned))


def _build_engines(saver: Saver, repository: Repository | None, images: list[Image], progress: Progress) -> None:
    """Build the precisions that were asked for, or say how to."""
    files = [file for file in saver.graphs if file.spec.simulated_on_cpu] or saver.graphs[:1]
    if not tensorrt_status()[0]:
        for file in files:
            logger.info(
                "No engine was built, as TensorRT cannot run here. On the machine with the GPU, run: edgeyolo build %s",
                shlex.quote(file.path.name),
            )
        if repository:
            logger.info(
                "The models in %s are for Triton's ONNX Runtime back end. For TensorRT's, run this export on the "
                "server's GPU.",
                repository.folder,
            )
        return
    from edgeyolo.export.engine import build_engine

    engines = {}
    for file in files:
        with saver.attempt():
            engine = engines[file.spec.precision] = build_engine(file.path, images=images, progress=progress)
            saver.report(Written(engine, file.spec, None))
            if repository:
                saver.report(Written(repository.add_engine(engine, file.path, kind_of(file.spec)), file.spec, None))
    if "int8" in engines and "fp16" in engines:
        quantising.compare_speed(engines["int8"], engines["fp16"], images[0])
