"""Class names as users give them."""

from collections.abc import Sequence
from pathlib import Path

from edgeyolo.files import StrPath


def read_names(given: StrPath | Sequence[str] | None) -> tuple[str, ...] | None:
    """Names from a list, a text with commas, a file with one a line, or a data.yaml."""
    if given is None:
        return None
    if isinstance(given, str) and not Path(given).is_file():
        given = given.split(",")
    if isinstance(given, Sequence) and not isinstance(given, str):
        return tuple(name.strip() for name in given)
    return tuple(Path(given).read_text("utf-8-sig").splitlines())
