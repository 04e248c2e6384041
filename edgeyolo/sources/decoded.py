"""A decoded video frame that is scaled first and converted to BGR afterwards."""

from __future__ import annotations

import re
import threading
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, cast

import cv2
import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from edgeyolo.core import forks
from edgeyolo.core.images import Frames, Image
from edgeyolo.core.pictures import scale_into
from edgeyolo.sources.hdr import HLG, PQ, tone_map

if TYPE_CHECKING:
    from av.video import VideoStream
    from av.video.plane import VideoPlane

_PLANAR_YUV = re.compile(r"yuv(j?)4[0-4][0-4]p(?:(10|12)le)?")
_SIXTEEN_BITS = re.compile(r"(gray16|rgb48|bgr48|gbrp16)[bl]e")
"""The formats in which cameras store 10, 12 or 14 bits without saying so."""
_INTERLEAVED = {"yuyv422": "yuv422p", "uyvy422": "yuv422p", "nv12": "yuv420p"}
# The weights of red and blue in luma, by FFmpeg's AVColorSpace. Like FFmpeg, read any other as BT.601.
_LUMA = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_BT601 = 0.299, 0.114
_SWSCALE_MATRIX = {1: "ITU709", 2: "ITU601", 5: "ITU601", 6: "ITU601"}
_FULL_RANGE = 2
_WIDEST_PIXEL = 4
# By default FFmpeg converts with a thread for each of the host's cores, on which a forked child hangs.
_ONE_THREAD: dict[str, Any] = {"threads": 1} if "threads" in (VideoReformatter.reformat.__doc__ or "") else {}
_TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


class _Scratch(threading.local):
    """Each thread's planes and merged picture. Allocating them anew costs more, in page faults, than filling them."""

    def __init__(self) -> None:
        self.buffers = lru_cache(2)(self._allocate)

    @staticmethod
    def _allocate(size: tuple[int, int]) -> list[Image]:
        return [np.empty((size[1], size[0], *channels), np.uint8) for channels in ((), (), (), (3,))]


_scratch = _Scratch()


class Presenter:
    """Gives the frames of one stream its pixel shape, transfer curve, mirroring and depth."""

    def __init__(self, stream: VideoStream) -> None:
        self._decoder = stream.codec_context
        # The container's word overrides the codec's. Otherwise follow the decoder, since a stream may change.
        declared = stream.sample_aspect_ratio
        self._override = declared if declared != self._decoder.sample_aspect_ratio else None
        self._mirrored: bool | None = None
        self._to_8_bits = Frames()

    def __call__(self, frame: VideoFrame) -> DecodedFrame:
        aspect = float(self._override or self._decoder.sample_aspect_ratio or 1)
        plausible = 1 / _WIDEST_PIXEL <= aspect <= _WIDEST_PIXEL
        if self._mirrored is None:
            self._mirrored = _is_mirrored(frame)
        # Here, where frames come in order, since each one's depth depends on those before it.
        pixels = self._to_8_bits(_samples(frame)) if _SIXTEEN_BITS.fullmatch(frame.format.name) else None
        return DecodedFrame(
            frame, aspect if plausible else 1, self._decoder.color_trc, mirrored=self._mirrored, pixels=pixels
        )


def _is_mirrored(frame: VideoFrame) -> bool:
    """Whether its display matrix reflects it. `frame.rotation` alone takes a left-right mirror for half a turn."""
    tag = frame.side_data.get("DISPLAYMATRIX")
    if tag is None:
        return False
    a, b, _, c, d = np.frombuffer(cast(Any, tag), np.int32)[:5].tolist()
    return bool(a * d < b * c)


def _samples(frame: VideoFrame) -> NDArray[Any]:
    """A 16-bit frame's own values, as grey or BGR."""
    if not frame.format.is_rgb:
        return frame.to_ndarray(format="gray16le", **_ONE_THREAD)
    return cv2.cvtColor(frame.to_ndarray(format="rgb48le", **_ONE_THREAD), cv2.COLOR_RGB2BGR)


class DecodedFrame:
    """A `Scalable` as a player shows it: upright, with square pixels, and in ordinary range.

    `aspect` is a stored pixel's width over its height. A `mirrored` frame is flipped top to bottom before it is turned.
    `pixels` is the stored frame in BGR, if it has been converted already.
    """

    def __init__(
        self,
        frame: VideoFrame,
        aspect: float = 1,
        transfer: int = 0,
        *,
        mirrored: bool = False,
        pixels: Image | None = None,
    ) -> None:
        self._mirrored, self._pixels = mirrored, pixels
        self._frame, self._hdr = frame, transfer if transfer in (PQ, HLG) else 0
        self._turns = round(frame.rotation / 90) % 4
        width = max(1, round(frame.width * aspect))
        self.shape = (width, frame.height, 3) if self._turns % 2 else (frame.height, width, 3)
        self._as_stored = width == frame.width and not (self._turns or mirrored or self._hdr)
        forks.abandon_in_children(self)  # Freeing it takes a lock of its decoder, which a thread may hold at the fork.

    def bgr(self) -> Image:
        """The whole frame as a new array."""
        frame = self._frame
        matrix = _SWSCALE_MATRIX.get(frame.colorspace)
        if frame.format.name == "yuv420p" and frame.color_range != _FULL_RANGE and matrix and self._as_stored:
            # With nothing to scale, FFmpeg converts the commonest format in a third of the time.
            return np.ascontiguousarray(
                frame.to_ndarray(format="bgr24", src_colorspace=matrix, **_ONE_THREAD), np.uint8
            )
        image = np.empty(self.shape, np.uint8)
        self.scale_into(image)
        return image

    def scale_into(self, window: Image) -> None:
        """Fill a BGR view of any size."""
        if self._turns or self._mirrored:
            height, width = window.shape[1::-1] if self._turns % 2 else window.shape[:2]
            stored = np.empty((height, width, 3), np.uint8)
            self._convert(stored)
            if self._mirrored:
                cv2.flip(stored, 0, stored if self._turns else window)
            if self._turns:
                cv2.rotate(stored, _TURNS[self._turns], window)
        else:
            self._convert(window)
        if self._hdr:
            tone_map(window, self._hdr)

    def planes(self) -> list[Image] | None:
        """Views of Y, U and V as they were decoded, for reading only. None unless upright, 8-bit and planar."""
        planar = _PLANAR_YUV.fullmatch(self._frame.format.name)
        if not planar or planar[2] or self._turns or self._mirrored:
            return None
        return [_view(plane, np.dtype(np.uint8)) for plane in self._frame.planes]

    def _convert(self, window: Image) -> None:
        if self._pixels is not None:
            scale_into(self._pixels, window)
            return
        frame, size = self._frame, (window.shape[1], window.shape[0])
        colorspace, full_range = frame.colorspace, frame.color_range == _FULL_RANGE
        if frame.format.name in _INTERLEAVED and not full_range:
            frame = frame.reformat(format=_INTERLEAVED[frame.format.name], **_ONE_THREAD)
        planar = _PLANAR_YUV.fullmatch(frame.format.name)
        if not planar:
            scale_into(np.asarray(frame.to_ndarray(format="bgr24", **_ONE_THREAD), np.uint8), window)
            return
        extra_bits = int(planar[2] or 8) - 8
        sample = np.dtype(np.uint16 if extra_bits else np.uint8)
        planes: list[NDArray[Any]] = []
        *scaled, merged = _scratch.buffers(size)
        for stored, buffer in zip(frame.planes, scaled, strict=True):
            plane = _view(stored, sample)
            if (stored.width, stored.height) != size:
                plane, large = np.empty(buffer.shape, sample) if extra_bits else buffer, plane
                scale_into(large, plane)
            planes.append(cv2.convertScaleAbs(plane, buffer, alpha=0.5**extra_bits) if extra_bits else plane)
        cv2.transform(cv2.merge(planes, merged), _yuv_to_bgr(colorspace, full_range or bool(planar[1])), window)


def _view(plane: VideoPlane, sample: np.dtype[Any]) -> NDArray[Any]:
    strides = plane.line_size, sample.itemsize
    return np.ndarray((plane.height, plane.width), sample, cast(Any, plane), strides=strides)


@cache
def _yuv_to_bgr(colorspace: int, full_range: bool) -> NDArray[np.float32]:
    """The 3x4 affine map from 8-bit Y, U and V."""
    red, blue = _LUMA.get(colorspace, _BT601)
    u, v, green = 2 * (1 - blue), 2 * (1 - red), 1 - red - blue
    matrix = np.array([[1, u, 0], [1, -u * blue / green, -v * red / green], [1, 0, v]])
    if not full_range:
        matrix *= 255 / 219, 255 / 224, 255 / 224
    return np.column_stack([matrix, -matrix @ (0 if full_range else 16, 128, 128)]).astype(np.float32)
