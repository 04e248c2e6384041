"""Video files, through FFmpeg."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video import VideoStream

from edgeyolo.core.cores import cpu_count
from edgeyolo.errors import InputError
from edgeyolo.sources.decoded import DecodedFrame, Presenter

logger = logging.getLogger(__name__)
# A plain address is given the options for TLS too, as it may lead to a secure one. Newer PyAV warns of that.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)

# FFmpeg would draw a text file as a video.
_NOT_VIDEO = frozenset({"ansi", "bintext", "idf", "xbin"})
_MISSING_TAIL_S = 0.2
MAX_FRAME_PIXELS = 70_000_000
"""Twice 8K. Several frames are in flight at once."""


class VideoFile:
    """A video's frames in order, each converted only when asked: `frame.bgr() for time_s, frame in VideoFile(path)`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as container:
            self.declared_frames: int | None = video_tracks(container)[0].frames or None
            """What the header says, if anything."""

    def count(self) -> int:
        """The number of frames, from one pass over the packets with no decoding. A damaged file decodes to fewer."""
        with self._open() as container:
            try:
                packets = container.demux(video_tracks(container)[0])
                return sum(1 for packet in packets if packet.size and not packet.is_discard)
            except av.FFmpegError as error:
                raise _unreadable(self.path, error.strerror) from error

    def __iter__(self) -> Generator[tuple[float, DecodedFrame], None, None]:
        """Seconds since the first frame, and the frame."""
        with self._open() as container:
            yield from decode_all(container, str(self.path))

    def _open(self) -> InputContainer:
        try:
            # The prefix keeps a colon in the name from being read as a protocol.
            container = open_container(f"file:{self.path}")
        except av.FFmpegError as error:
            raise _unreadable(self.path, error.strerror) from error
        videos = video_tracks(container)
        if not videos or not videos[0].codec_context or videos[0].codec_context.name in _NOT_VIDEO:
            container.close()
            raise _unreadable(self.path, "it holds no video")
        return container


def open_container(address: str, **settings: Any) -> InputContainer:
    """`av.open` for reading, whatever the encoding of the video's tags.

    Give FFmpeg's options as `container_options`. With `options`, PyAV before 18 crashes on RTMP.
    """
    if int(av.__version__.partition(".")[0]) < 19:  # Later releases take any bytes, and lack the option.
        settings["metadata_errors"] = "replace"
    container: InputContainer = av.open(address, "r", **settings)
    return container


def video_tracks(container: InputContainer) -> list[VideoStream]:
    """Its video streams but for cover pictures and thumbnails, which may come first."""
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    return [stream for stream in container.streams.video if not stream.disposition & stills]


def decode_all(container: InputContainer, name: str) -> Generator[tuple[float, DecodedFrame], None, None]:
    """Every frame of a video that has an end, with its time. One that is cut short raises after its good frames."""
    stream, *others = video_tracks(container)
    if others:  # As from a dashboard camera that looks both ways.
        logger.warning(
            "%s holds %d video tracks, and only the first is read. Take out the next with: "
            "ffmpeg -i VIDEO -map 0:%d -c copy next.mkv",
            name,
            1 + len(others),
            others[0].index,
        )
    decoder = stream.codec_context
    if decoder.width * decoder.height > MAX_FRAME_PIXELS:
        raise InputError(
            f"{name} is {decoder.width} x {decoder.height}, over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels "
            "a frame. Scale it down."
        )
    # Decoding costs a fraction of inference, and FFmpeg's default of a thread per core only takes turns with it.
    decoder.thread_count = min(max(1, cpu_count() // 2), 8)
    decoder.thread_type = "AUTO"
    step_s = 1 / float(stream.guessed_rate or 25)
    present, damage = Presenter(stream), _Damage()
    origin_s: float | None = None
    time_s = -step_s
    for frame in _decode_what_is_good(stream, damage):
        damage.frames += 1
        stamp_s = frame.time
        if stamp_s is not None and origin_s is None:
            origin_s = stamp_s
        # Raw streams have no timestamps, and those of joined recordings jump back.
        stamp_s = time_s if stamp_s is None or origin_s is None else stamp_s - origin_s
        time_s = stamp_s if stamp_s > time_s else time_s + step_s
        yield time_s, present(frame)
    if damage.broke_off or time_s < 0:
        raise _unreadable(name, damage.broke_off or "no frame can be decoded")
    length_s, declared_s = time_s + max(step_s, damage.last_s), _declared_s(stream, damage.packets)
    lacks_tail = length_s + max(0, origin_s or 0) < declared_s - max(_MISSING_TAIL_S, 2.5 * step_s)
    if lacks_tail or damage.ends_in_part:
        raise InputError(
            f"{name} is cut short: it ends after {length_s:.1f}{f' of {declared_s:.1f}' if lacks_tail else ''} s. "
            "Copy it again, or keep what is there with: ffmpeg -i VIDEO -c copy mended.mp4"
        )
    if damage.lost:
        left_out = damage.lost, damage.packets
        logger.warning("%s is damaged: %d of its %d frames cannot be decoded and were left out.", name, *left_out)


@dataclass
class _Damage:
    """What reading a video showed about its state."""

    packets: int = 0
    frames: int = 0
    undecoded: int = 0
    """Packets at which the decoder failed."""
    before_key: int | None = None
    """Packets before the first key frame, once that has come."""
    last_s: float = 0
    """How long the last packet is shown."""
    ends_in_part: bool = False
    """Whether the file stops within a packet."""
    broke_off: str | None = None
    """Why the rest could not be read."""

    @property
    def lost(self) -> int:
        """Frames that were left out. Of those before the first key frame, some decoders drop all without an error."""
        return max(self.undecoded, min(self.before_key or 0, self.packets - self.frames))


def _decode_what_is_good(stream: VideoStream, damage: _Damage) -> Generator[av.VideoFrame, None, None]:
    """Every frame that can be had, down to those that the decoder still holds when the file breaks off."""

    def decode(packet: av.Packet[Any]) -> list[av.VideoFrame]:
        try:
            return stream.decode(packet)
        except av.FFmpegError:
            damage.undecoded += 1
            return []

    # A damaged packet waits for the next. If none comes it is half a frame, which would take good ones with it.
    doubtful: av.Packet[Any] | None = None
    tick_s = float(stream.time_base or 0)
    try:
        for packet in cast(InputContainer, stream.container).demux(stream):
            if not packet.size:
                continue
            if damage.before_key is None and packet.is_keyframe:
                damage.before_key = damage.packets
            damage.packets += 1
            damage.last_s = (packet.duration or 0) * tick_s
            if doubtful is not None:
                yield from decode(doubtful)
            doubtful = packet if packet.is_corrupt else None
            if doubtful is None:
                yield from decode(packet)
    except av.FFmpegError as error:
        damage.broke_off = error.strerror
    damage.ends_in_part = doubtful is not None
    flush: av.Packet[Any] = av.Packet()
    if stream.time_base:
        flush.time_base = stream.time_base  # The frames take theirs from it.
    yield from decode(flush)


def _declared_s(stream: VideoStream, packets: int) -> float:
    """The length in the header, if it may be more than the packets that were found; else 0."""
    if stream.container.format.name.startswith("matroska"):
        tag = re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", ""))
        return int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3]) if tag else 0
    if packets >= stream.frames or not stream.time_base:
        return 0
    # FFmpeg shortens an AVI's duration to fit the file, but not its frame count, which is in ticks.
    return float((stream.frames if stream.container.format.name == "avi" else stream.duration or 0) * stream.time_base)


def _unreadable(name: object, reason: str | None) -> InputError:
    return InputError(f"Cannot read {name} as a video: {reason}. Check that it is a whole video that plays.")
