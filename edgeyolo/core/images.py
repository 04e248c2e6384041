"""Still images: finding them, decoding them, and bringing any array to 8-bit BGR."""

import hashlib
import io
import logging
import re
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeyolo.core.depth import depth_of, to_8_bits
from edgeyolo.core.folders import list_files, say_left_out
from edgeyolo.errors import InputError

logger = logging.getLogger(__name__)

Image = NDArray[np.uint8]
"""[H, W, 3] in BGR order."""

MAX_PIXELS = 250_000_000
IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
"""The kinds that are both read and written."""
HEIC_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
READABLE_SUFFIXES = IMAGE_SUFFIXES | HEIC_SUFFIXES | {".dib", ".jp2", ".jpe", ".mpo", ".pbm", ".pnm"}
_FOREIGN_SUFFIXES = frozenset(
    {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".raw", ".rw2"}  # Cameras' raw files.
    | {".dcm", ".exr", ".gif", ".hdr", ".jxl", ".pcx", ".pfm", ".psd", ".svg", ".tga"}
)
_HEIC_REMEDY = "HEIC needs an extra: pip install 'edgeyolo[heic]'."
_DECODER_ERRORS = (OSError, ValueError, EOFError, RuntimeError, SyntaxError)
_NETPBM = re.compile(rb"P[2356](?:(?:\s|#[^\n]*\n)+(\d{1,9})){3}")
"""The header of a PGM or PPM file. Its third number is the value of white."""
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_JPEG_READ_AHEAD = bytes(8)
"""How far libjpeg looks past the last pixel. As data, this could stand in for a few blocks at most."""
_MAY_HOLD_SEVERAL = re.compile(rb"II[*+]\0|MM\0[*+]|RIFF.{26}ANIM|.{4}ftypavis|\x89PNG.{33,200}?acTL", re.DOTALL)
"""The start of a TIFF, or of an animated WebP, AVIF or PNG."""


def is_image(path: Path) -> bool:
    """Whether the name is an image's. Hidden files, such as macOS's `._` companions, are not."""
    return path.suffix.lower() in READABLE_SUFFIXES and not path.name.startswith(".")


def list_images(folder: Path) -> list[Path]:
    """The images in and below a folder, with numbers in their names in counting order. There is at least one."""
    files = list_files(folder)
    found = images_among(files)
    if not found:
        if any(map(is_image, files)):
            raise InputError(f"{folder} holds only HEIC pictures. {_HEIC_REMEDY}")
        raise InputError(f"{folder} holds no images. Give a folder with {', '.join(sorted(IMAGE_SUFFIXES))} files.")
    return found


def images_among(files: Sequence[Path]) -> list[Path]:
    """The files that are images, in order. Pictures of kinds that cannot be read here are counted in a warning."""
    foreign = [file for file in files if file.suffix.lower() in _FOREIGN_SUFFIXES]
    say_left_out("pictures of kinds that are not read", foreign, "Convert them to PNG or JPEG.")
    images = list(filter(is_image, files))
    heic = [file for file in images if file.suffix.lower() in HEIC_SUFFIXES]
    if not heic or _reads_heic():
        return images
    say_left_out("HEIC pictures", heic, _HEIC_REMEDY)
    return [file for file in images if file.suffix.lower() not in HEIC_SUFFIXES]


def _reads_heic() -> bool:
    return find_spec("pillow_heif") is not None


def read_image(path: Path) -> Image:
    """Decode a file: upright, and in 8 bits."""
    try:
        with path.open("rb") as file:
            _require_sane_size(file, path)
            file.seek(0)
            content = file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    return _decode(content, path)


def decode_image(content: bytes, name: object) -> Image:
    """As `read_image`, for a file's content. `name` stands for it in an error."""
    _require_sane_size(io.BytesIO(content), name)
    return _decode(content, name)


def _require_sane_size(file: BinaryIO, name: object) -> None:
    """Read the header alone: a small file can hold gigabytes of pixels, and OpenCV would decode up to 2**30."""
    import imagesize

    width, height = imagesize.get(file)
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{name} is {width} x {height}, over the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down."
        )


def _decode(content: bytes, name: object) -> Image:
    """The content chooses the decoder, since phones and browsers save HEIC and WebP under names that end in .jpg."""
    brands = content[8 : int.from_bytes(content[:4], "big")] if content[4:8] == b"ftyp" else b""
    if content[8:12] == b"WEBP" or b"avif" in brands or b"avis" in brands:
        samples = _decode_with_pillow(content, name)
    elif any(brand in brands for brand in (b"heic", b"heix", b"mif1", b"msf1")):
        samples = _decode_heic(content, name)
    else:
        samples = _decode_with_opencv(content)
    if samples is None:
        raise InputError(f"{name} is damaged or is not an image. Replace it or remove it.")
    if samples.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{name} holds {samples.dtype} samples, whose range is unknown. Save it in 8 or 16 bits.")
    if samples.dtype == np.uint16 and (header := _NETPBM.match(content)) and int(header[1]) < 65535:
        samples = to_8_bits(samples, int(header[1]).bit_length())
    if _MAY_HOLD_SEVERAL.match(content) and _has_second_picture(content):
        _say_only_first(str(name))
    return as_bgr(samples)


def _has_second_picture(content: bytes) -> bool:
    """A next page of another size is taken for a preview, as in maps and cameras' TIFFs."""
    from PIL import Image as Pillow

    try:
        with Pillow.open(io.BytesIO(content)) as picture:
            size = picture.size
            picture.seek(1)
            return picture.size == size
    except (*_DECODER_ERRORS, TypeError, Pillow.DecompressionBombError):
        return False


@lru_cache(4096)  # Commands read a picture more than once.
def _say_only_first(name: str) -> None:
    logger.warning("%s holds several pages or frames, and only the first is read. Save each as a file.", name)


def _decode_with_opencv(content: bytes) -> NDArray[Any] | None:
    if content.startswith(_JPEG_START) and not content.endswith(_JPEG_END):  # Some cameras leave the end marker out.
        content += _JPEG_READ_AHEAD
    try:
        return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        return None


def _decode_with_pillow(content: bytes, name: object) -> NDArray[Any] | None:
    """OpenCV ignores the orientation of AVIF, and up to 4.11, which is JetPack's, that of WebP too."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    try:
        upright = ImageOps.exif_transpose(Pillow.open(io.BytesIO(content)))
        return cv2.cvtColor(np.asarray(upright.convert("RGB")), cv2.COLOR_RGB2BGR)
    except Pillow.DecompressionBombError as error:
        raise InputError(f"{name} has more megapixels than can be decoded in its format. Scale it down.") from error
    except _DECODER_ERRORS:
        return None


def _decode_heic(content: bytes, name: object) -> NDArray[Any] | None:
    """libheif turns the picture upright itself."""
    if not _reads_heic():
        raise InputError(f"Cannot read {name}. {_HEIC_REMEDY}")
    import pillow_heif

    try:
        return np.array(pillow_heif.open_heif(io.BytesIO(content), convert_hdr_to_8bit=True, bgr_mode=True))
    except _DECODER_ERRORS:
        return None


def as_bgr(image: NDArray[Any]) -> Image:
    """A grey, BGR or BGRA array of 8 to 16 bits as the same file would decode. BGR is returned uncopied."""
    return Frames()(image)


class Frames:
    """`as_bgr` for the frames of one stream. Their depth never falls, so a dark frame is not taken for a bright one."""

    def __init__(self) -> None:
        self._bits = 8

    def __call__(self, image: NDArray[Any]) -> Image:
        """The next frame in 8-bit BGR."""
        channels = _channels(image)
        if channels != 3:
            image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if channels == 1 else cv2.COLOR_BGRA2BGR)
        if image.dtype == np.uint16:
            self._bits = depth_of(image, self._bits)
            image = to_8_bits(image, self._bits)
        return np.asarray(image)


def _channels(image: NDArray[Any]) -> int:
    if not isinstance(image, np.ndarray):
        raise InputError(f"Expected an image as a numpy array, as cv2.imread gives, but got {type(image).__name__}.")
    channels = 1 if image.ndim == 2 else image.shape[2] if image.ndim == 3 else 0
    if channels not in (1, 3, 4) or image.dtype not in (np.uint8, np.uint16) or not image.size:
        raise InputError(
            f"Expected a uint8 image shaped [height, width, 3], but got {image.dtype} {list(image.shape)}. "
            "Pass one BGR image with values from 0 to 255."
        )
    return channels


def fingerprint(image: Image) -> str:
    """A short digest that recognises the same decoded picture under another name."""
    return hashlib.sha256(repr(image.shape).encode() + image[::8].tobytes()).hexdigest()[:12]
