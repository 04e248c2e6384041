"""The one result type."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from edgeyolo.core import drawing
from edgeyolo.core.cutouts import Cutouts
from edgeyolo.core.given import Given, to_image
from edgeyolo.core.images import Image
from edgeyolo.core.keywords import checked_on_failure
from edgeyolo.errors import InputError, UsageError


class Shapes(Protocol):
    """The part of a task that presents its results."""

    def describe(self, found: Detections) -> list[dict[str, Any]]:
        """Each object's shapes as JSON values, to stand beside its box."""

    def draw(self, image: Image, found: Detections, colours: Sequence[drawing.Colour], line: int) -> None:
        """Draw each object in its colour, with lines of this width. The best are on top."""


class RowError(UsageError, IndexError):
    """An index that chooses no rows."""


class _Convertible:
    """Gives `vars` the parts that are present, as `supervision.Detections` takes them."""

    __slots__ = ()

    @property
    def __dict__(self: Any) -> dict[str, Any]:  # type: ignore[override]
        parts = {name: getattr(self, name) for name in _BY_ROW if name != "cutouts"}
        data = {**self.data, "class_name": self.class_name} if self.names else dict(self.data)
        parts |= {"mask": self.mask, "data": data or None}
        return {name: part for name, part in parts.items() if part is not None}


@dataclass(frozen=True, eq=False, slots=True)
class Detections(_Convertible):
    """Parallel arrays with a row for each object, best first. Index with a mask, a slice or row numbers."""

    xyxy: NDArray[np.float32]
    """[N, 4] left, top, right and bottom, in pixels."""
    confidence: NDArray[np.float32]
    """[N], 0 to 1."""
    class_id: NDArray[np.int32]
    """[N], an index into the model's names."""
    tracker_id: NDArray[np.int64] | None = None
    """[N], where the objects are tracked."""
    data: dict[str, NDArray[Any]] = field(default_factory=dict)
    """More arrays with a row for each object: `keypoints` [N, points, 3], or a rotated box's `xyxyxyxy` [N, 4, 2]."""
    cutouts: Cutouts | None = field(default=None, repr=False)
    """A segmenter's masks, each only inside its box."""
    names: Sequence[str] | None = field(default=None, repr=False)
    """All the model's classes."""
    task: Shapes | None = field(default=None, repr=False)
    """Without one, only the boxes are drawn and described."""

    def __post_init__(self) -> None:
        """Another detector's lists or tensors become arrays; arrays that are already right are kept as they are."""
        count = None
        for name, dtype, kinds, row in _COLUMNS:
            column = getattr(self, name)
            if column is None and name == "tracker_id":
                continue
            if not (isinstance(column, np.ndarray) and column.dtype.kind in kinds and column.ndim == len(row) + 1):
                column = _as_column(name, column, dtype, row)
                object.__setattr__(self, name, column)
            count = len(column) if count is None else count
            if column.shape != (count, *row):
                raise UsageError(
                    f"`{name}` is shaped {list(column.shape)}, not {[count, *row]}. Give a row for each object."
                )
        if not isinstance(self.data, dict):
            raise UsageError(f"`data` takes a dictionary of arrays, but got {type(self.data).__name__}.")
        if not isinstance(self.names, tuple | list | None):
            object.__setattr__(self, "names", _as_names(self.names))

    @classmethod
    def empty(cls) -> Detections:
        """No objects."""
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int32))

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """A segmenter's masks as [N, height, width], made on first use. `found[i].mask` makes just one."""
        return None if self.cutouts is None else self.cutouts.full_size

    @property
    def class_name(self) -> NDArray[np.str_]:
        """[N]; a class's number where there are no names."""
        return np.array(self._class_names(), str)

    @checked_on_failure
    def crops(self, picture: Given) -> list[Image]:
        """What each box holds of the picture, as new BGR arrays of one pixel or more."""
        image = to_image(picture)
        size = np.array(image.shape[1::-1])
        first = np.clip(np.floor(self.xyxy[:, :2]), 0, size - 1).astype(int)
        end = np.clip(np.ceil(self.xyxy[:, 2:]), first + 1, size).astype(int)
        return [image[top:bottom, left:right].copy() for left, top, right, bottom in np.hstack([first, end])]

    @checked_on_failure
    def draw(self, picture: Given, *, labels: bool = True) -> Image:
        """A new BGR array: the picture with these objects on it."""
        return self.draw_on(to_image(picture).copy(), labels=labels)

    @checked_on_failure
    def draw_on(self, image: Image, *, labels: bool = True) -> Image:
        """As `draw`, but into a BGR array, which is returned."""
        _require_canvas(image)
        lines = drawing.line_widths(image, self.xyxy)
        widths = sorted(set(lines.tolist()), reverse=True)  # Small objects go on top.
        for line in widths:
            part = self[lines == line] if len(widths) > 1 else self
            colours = list(map(drawing.class_colour, part.class_id.tolist()))
            if self.task:
                self.task.draw(image, part, colours, line)
            else:
                drawing.draw_boxes(image, part.xyxy, colours, line)
        if labels:
            if self.tracker_id is None:
                figures = [f"{score:.2f}" for score in self.confidence]
            else:
                figures = [f"#{number}" for number in self.tracker_id]
            captions = zip(self._class_names(), self.class_id.tolist(), figures, strict=True)
            drawing.draw_labels(image, self.xyxy, list(captions))
        return image

    @checked_on_failure
    def to_list(self) -> list[dict[str, Any]]:
        """A dictionary for each object, as `run --jsonl` writes them."""
        boxes = self.xyxy.astype(np.float64).round(2).tolist()
        columns = boxes, self.confidence.tolist(), self.class_id.tolist(), self._class_names()
        records = [
            {"xyxy": xyxy, "confidence": round(score, 4), "class_id": class_id, "name": name}
            for xyxy, score, class_id, name in zip(*columns, strict=True)
        ]
        if self.tracker_id is not None:
            for record, number in zip(records, self.tracker_id.tolist(), strict=True):
                record["track_id"] = number
        for record, shapes in zip(records, self.task.describe(self) if self.task else (), strict=False):
            record.update(shapes)
        return records

    @checked_on_failure
    def to_json(self) -> str:
        """`to_list` as text."""
        return json.dumps(self.to_list(), ensure_ascii=False)

    def _class_names(self) -> list[str]:
        names = self.names or ()
        return [str(names[number] if 0 <= number < len(names) else number) for number in self.class_id.tolist()]

    def __iter__(self) -> Iterator[Detections]:
        return (self[row] for row in range(len(self)))

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, index: Any) -> Detections:
        if isinstance(index, int | np.integer):
            index = [index]
        try:
            chosen = {name: _rows(getattr(self, name), index) for name in _BY_ROW}
            return type(self)(**chosen, names=self.names, task=self.task)
        except (IndexError, TypeError, ValueError) as error:
            raise RowError(
                f"That index does not choose among these {len(self)} objects. Give a row's number, a slice, a list of "
                "rows, or a mask such as `found.confidence > 0.5`."
            ) from error


_BY_ROW = [item.name for item in fields(Detections) if item.name not in ("names", "task")]
# Name, the type that lists are given, the kinds of array that are kept, and the shape of a row.
_COLUMNS = (
    ("xyxy", np.float32, "f", (4,)),
    ("confidence", np.float32, "f", ()),
    ("class_id", np.int32, "iu", ()),
    ("tracker_id", np.int64, "iu", ()),
)
Detections.__init__ = checked_on_failure(Detections.__init__)  # type: ignore[method-assign]


def _as_column(name: str, given: Any, dtype: type, row: tuple[int, ...]) -> NDArray[Any]:
    try:
        values = np.asarray(given)
    except (TypeError, ValueError, RuntimeError):  # Rows of several lengths, or a tensor on a GPU.
        values = np.asarray(None)
    if values.dtype.kind not in "fiu" or not values.ndim:
        raise UsageError(f"`{name}` takes an array or list of numbers, with a row for each object.")
    if np.issubdtype(dtype, np.integer) and not (np.isfinite(values) & (values == values.round())).all():
        raise UsageError(f"`{name}` takes whole numbers. The order is `xyxy`, `confidence`, `class_id`.")
    return values.astype(dtype) if values.size else np.empty((0, *row), dtype)


def _as_names(given: Any) -> tuple[str, ...]:
    if isinstance(given, Mapping) and set(given) == set(range(len(given))):
        return tuple(str(given[number]) for number in range(len(given)))
    if isinstance(given, np.ndarray) and given.ndim == 1:
        return tuple(map(str, given))
    raise UsageError("`names` takes a list of every class's name, or a dictionary of them numbered from 0.")


def _require_canvas(image: Any) -> None:
    """OpenCV draws only where each row's pixels lie one after another, which `image[..., ::-1]` breaks."""
    is_bgr = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size
    if not (is_bgr and image.flags.writeable and image[0].flags.c_contiguous and image.strides[0] >= 0):
        raise InputError(
            "`draw_on` needs a writable uint8 array [height, width, 3] that is not a flipped or strided view. "
            "`draw` takes any picture, and returns a new array."
        )


def _rows(part: Any, index: Any) -> Any:
    if isinstance(part, dict):
        return {name: values[index] for name, values in part.items()}
    return None if part is None else part[index]
