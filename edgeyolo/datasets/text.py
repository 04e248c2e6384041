"""Reading annotation files within limits, and the numbers in them."""

import json
import math
from pathlib import Path
from typing import Any

from edgeyolo.errors import InputError

MAX_TABLE_BYTES = 1 << 30
"""A file that describes a whole dataset. COCO's train2017 annotations are 470 MB."""
MAX_TEXT_BYTES = 64 << 20
"""One image's labels, or a list of images or names."""
MAX_COORDINATE = 1e9


def read_bytes(path: Path, limit: int) -> bytes:
    """A file's content, if it is no larger than `limit`."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the {limit >> 20} MB limit for such a file. Use a part of it.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    try:
        text = read_bytes(path, MAX_TEXT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]


def read_json(path: Path) -> Any:
    """A parsed JSON file."""
    content = read_bytes(path, MAX_TABLE_BYTES)
    try:
        return json.loads(content)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a COCO file. Export it again.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}. Correct it or export it again.") from error


def number(value: object, what: str) -> float:
    """A finite number, given as one or as text. Raises `ValueError` for the caller to say where."""
    try:
        result = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not abs(result) <= MAX_COORDINATE:
        hint = " (decimals take a point, not a comma)" if isinstance(value, str) and "," in value else ""
        raise ValueError(f"{what} should be a number, but is {'missing' if value is None else repr(value)[:40]}{hint}")
    return result


def flag(value: object, what: str) -> bool:
    """A yes or no as tools write it; absent is no."""
    text = str(value or "").strip().lower()
    if text not in ("", "0", "0.0", "false", "no", "unspecified", "1", "1.0", "true", "yes"):
        raise ValueError(f"{what} should be 0 or 1, but is {text[:40]!r}")
    return text in ("1", "1.0", "true", "yes")
