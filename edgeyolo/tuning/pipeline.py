"""`tune`: calibrate, search, and write the winner as an export would."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from edgeyolo.backends import default_target
from edgeyolo.calibration.layout import Layout
from edgeyolo.core.files import StrPath
from edgeyolo.core.images import Image
from edgeyolo.core.keywords import checked
from edgeyolo.core.pictures import at_most
from edgeyolo.core.progress import Progress, silent
from edgeyolo.core.redaction import refuse_url
from edgeyolo.datasets import Dataset
from edgeyolo.errors import UsageError
from edgeyolo.evaluation.data import Data
from edgeyolo.evaluation.overlaps import Overlaps
from edgeyolo.evaluation.pictures import decode
from edgeyolo.export.checking import Checker
from edgeyolo.export.discovery import output_folder
from edgeyolo.export.layouts import LAYOUTS
from edgeyolo.export.saving import Names, Saver
from edgeyolo.readers.hub import local_model
from edgeyolo.readers.loading import load_network, source_name
from edgeyolo.readers.options import ReadKeywords, read_options
from edgeyolo.tuning.costs import Cost, Stopwatch, WorkCount
from edgeyolo.tuning.findings import Winner
from edgeyolo.tuning.guard import Guard, Loss
from edgeyolo.tuning.judging import Judge
from edgeyolo.tuning.pictures import open_pictures
from edgeyolo.tuning.results import Tuned
from edgeyolo.tuning.search import Search
from edgeyolo.tuning.settings import Forms, Setting

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TIMED, _CHECKED = 3, 16
"""Pictures that each setting is timed on, and that the written file is checked on."""


@checked
def tune(
    model: StrPath,
    data: StrPath | Dataset,
    *,
    max_drop: float,
    calib: StrPath | None = None,
    target: str = "auto",
    out: StrPath | None = None,
    split: str = "val",
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[ReadKeywords],
) -> Tuned:
    """Write the fastest form of a model that stays within a budget, as `NAME.tuned.PRECISION.onnx`.

    If no faster form does, nothing is written and the result's `chosen` is None.

    Args:
        model: Any FP32 model.
        data: Anything that `compare` takes.
        max_drop: The most points to lose against `model` as it is: of mAP50-95 if `data` has labels, else of agreement.
        calib: Pictures for INT8. The default is an export's, or failing that a part of `data`.
        target: `cpu`, which is timed on this machine; `tensorrt`, for which work is counted; or `auto`.
        out: The folder to write to. The default is the model's.
        split: The split of `data` to measure on, where it has several.
        seed: For calibration.
        progress: Told of each step.
        **reading: `family`, `names` and `head`: what the model's file does not say itself.
    """
    for value, option in ((calib, "--calib"), (data, "--data"), (out, "--out")):
        refuse_url(value, option)
    layout = _layout(target)
    _check_options(max_drop, seed)
    source = local_model(model)
    given = load_network(source, read_options(reading, tune))
    if given.spec.precision != "fp32":
        raise UsageError(f"{source} is {given.spec.precision.upper()} already. Tune the model that it was made from.")
    names = Names(output_folder(model, out) / f"{source_name(source)}.tuned", source, forms=(), repository=None)
    for kind in (f"int8{layout.suffix}", "fp16" if layout.needs_engine else "fp32"):
        names.require_free(kind)

    everything, side = Data.open(data, split, progress), max(given.spec.shape)
    with open_pictures(everything, None if calib is None else Path(calib), source, side, seed, progress) as opened:
        samples, unseen = opened
        judge = Judge(given, source.name, unseen, progress)
        forms = Forms.of(given, layout, samples, seed, progress)

    reported: dict[Setting, list[Overlaps]] = {}

    def loss(setting: Setting) -> Loss:
        marks = judge.marks(forms.network(setting), str(setting))
        reported[setting] = [mark.reported for mark in marks]
        return judge.losses(judge.reference, [marks])[0]

    cost: Cost = (WorkCount if layout.needs_engine else Stopwatch)(forms, list(_spread(unseen, _TIMED)))
    guard = Guard(max_drop)
    search = Search(guard, forms.reference, cost.reference, cost, loss)
    for ladder in forms.ladders:
        search.descend(ladder)
    search.drop_a_level(forms.outer_strides)

    chosen = None
    if best := search.best:
        path = _write(forms, best.setting, names, [at_most(image, side) for image in _spread(unseen, _CHECKED)])
        chosen = Winner(best, path, judge.thresholds(reported[best.setting]))
    return Tuned(
        source, given.spec, layout.name, guard, judge.figures, cost.timed, cost.reference, search.candidates, chosen
    )


def _layout(target: str) -> Layout:
    if target != "auto" and target not in LAYOUTS:
        raise UsageError(f"--target {target} is not one back end. Give auto, {' or '.join(LAYOUTS)}.")
    return LAYOUTS[default_target() if target == "auto" else target]


def _check_options(max_drop: float, seed: int) -> None:
    if not 0 <= max_drop <= 100:
        raise UsageError(f"--max-drop {max_drop} is not a budget. Give points from 0 to 100, such as 1.")
    if seed < 0:
        raise UsageError(f"--seed {seed} is negative. Give 0 or more.")


def _spread(data: Data, count: int) -> Iterator[Image]:
    """At most `count` pictures from all over the data."""
    return map(decode, data.pictures[:: math.ceil(len(data.pictures) / count)])


def _write(forms: Forms, setting: Setting, names: Names, images: list[Image]) -> Path:
    in_float = forms.network(replace(setting, precision="fp32", dropped_stride=None))
    saver = Saver(names, Checker(forms.given, in_float, images), companion=None, on_written=None)
    saver.save(forms.network(setting))
    return saver.finish()[0]
