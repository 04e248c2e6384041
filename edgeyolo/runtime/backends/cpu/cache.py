"""Rewritten models on disk, found by the content of the model and the code that rewrote it."""

import json
import logging
import zlib
from contextlib import suppress
from pathlib import Path

from edgeyolo.errors import OutputError
from edgeyolo.files import cache_dir, digest, write_atomic
from edgeyolo.models.loading import model_files
from edgeyolo.spec import ModelSpec

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_MOST_BYTES = 2 << 30


def entry_for(path: Path, settings: object) -> Path:
    """Where this model's entry is, or will be. `settings` is all else that the program depends on."""
    package = Path(__file__).parents[3]
    code = sorted([*package.glob("models/**/*.py"), *Path(__file__).parent.glob("*.py"), package / "spec.py"])
    key = digest(repr((FORMAT_VERSION, settings)), *code, *model_files(path))
    return cache_dir() / "cpu" / f"{key[:32]}.bin"


def read(entry: Path) -> tuple[ModelSpec, bytes] | None:
    """The spec and the program; None if the entry is missing or damaged."""
    try:
        with entry.open("rb") as file:
            header, program = json.loads(file.readline()), file.read()
        if header["format_version"] == FORMAT_VERSION and header["crc32"] == zlib.crc32(program):
            return ModelSpec.from_dict(header["spec"]), program
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


def write(entry: Path, spec: ModelSpec, program: bytes) -> None:
    """Store a line of JSON and then the program, and drop the oldest entries once the folder is large."""
    header = {"format_version": FORMAT_VERSION, "crc32": zlib.crc32(program), "spec": spec.to_dict()}
    try:
        write_atomic(entry, json.dumps(header).encode() + b"\n" + program)
    except OutputError as error:
        logger.info("Later starts will be slower, as the cache is out of use. %s", error)
        return
    with suppress(OSError):  # Another process may be tidying too.
        room = _MOST_BYTES
        for other in sorted(entry.parent.glob("*.bin"), key=lambda file: -file.stat().st_mtime):
            room -= other.stat().st_size
            if room < 0 and other != entry:
                other.unlink()
