"""Reading video as a player shows it, and refusing a file that is cut short."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Interpolation

from uvos_jax.errors import InputError
from uvos_jax.media.footage import DEFAULT_RATE, Frame
from uvos_jax.media.pictures import check_size
from uvos_jax.media.truncation import is_truncated
from uvos_jax.threads import map_ahead, worker_count

_Timed = tuple[av.VideoFrame, Fraction, Fraction]  # with its time and its duration

_ACCURATE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")  # FFmpeg would draw a text file as a video
# PyAV 18 refuses a whole file over a title that is not UTF-8.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if av.__version__.startswith("18") else {}
)


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """FFmpeg's errors inside the block become a refusal that names the file."""
    if not path.stat().st_size:
        raise InputError(f"{path}: the file is empty")
    if is_truncated(path):
        raise _damaged(path)
    try:
        # The prefix keeps a name with a colon from being taken for a URL.
        container = av.open(f"file:{path}", **_ANY_TAGS)
    except av.error.PermissionError:
        raise InputError(f"{path}: permission denied") from None
    except av.FFmpegError:
        raise InputError(
            f"{path}: the file is not a video, or it is truncated or damaged"
        ) from None
    try:
        with container:
            yield container
    except av.FFmpegError as error:
        if isinstance(error, OSError):  # the disk's fault, and perhaps the output's
            raise
        raise InputError(f"{path}: the file is truncated or damaged ({error.strerror})") from None


class Video:
    """The frames from `start` up to `end`, in seconds from the start of the file."""

    def __init__(
        self, path: Path, start: Fraction = Fraction(0), end: Fraction | None = None
    ) -> None:
        self.path, self.start, self.end = path, start, end
        with open_container(path) as container:
            stream = self._picture_stream(container)
            check_size(path, stream.codec_context.height, stream.codec_context.width)
            self.rate = Fraction(str(stream.guessed_rate or stream.average_rate or DEFAULT_RATE))
            self.time_base = _seconds(stream, 1) or 1 / self.rate
            self.origin = min(_seconds(s, s.start_time) for s in (stream, *container.streams.audio))
            duration = Fraction(container.duration or 0, av.time_base)
            span = min(duration, duration if end is None else end) - start
            self.length = round(span * (stream.average_rate or self.rate)) if span > 0 else None

    def __iter__(self) -> Iterator[Frame]:
        with open_container(self.path) as container:
            stream = self._picture_stream(container)
            decoded = self._timed_frames(container, stream)
            before_end = takewhile(lambda t: self.end is None or t[1] < self.end, decoded)
            chosen = (timed for timed in before_end if timed[1] >= self.start)
            if not (first := next(chosen, None)):
                cause = (
                    "lies between the start and the end" if self.start or self.end else "decodes"
                )
                raise InputError(f"{self.path}: no frame {cause}")
            to_picture = self._display(stream, first[0])

            def convert(numbered: tuple[int, _Timed]) -> Frame:
                index, (frame, time, duration) = numbered
                return Frame(f"{index:05d}", to_picture(frame), time - self.start, duration)

            yield from map_ahead(convert, enumerate(chain([first], chosen)), worker_count(8))

    def _display(
        self, stream: av.VideoStream, first: av.VideoFrame
    ) -> Callable[[av.VideoFrame], np.ndarray]:
        """Gives square pixels, quarter turns and a front camera's mirroring, at `first`'s size."""
        width, height = round(first.width * (stream.sample_aspect_ratio or 1)), first.height
        check_size(self.path, height, width)
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (
            np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        )
        turned = abs(b) > abs(a)
        down, across = (-1 if entry < 0 else 1 for entry in ((b, c) if turned else (d, a)))

        def to_picture(frame: av.VideoFrame) -> np.ndarray:
            rgb = frame.reformat(width, height, "rgb24", interpolation=_ACCURATE, threads=1)
            pixels = rgb.to_ndarray().swapaxes(0, 1) if turned else rgb.to_ndarray()
            return np.ascontiguousarray(pixels[::down, ::across])

        return to_picture

    def _picture_stream(self, container: InputContainer) -> av.VideoStream:
        streams = [
            s
            for s in container.streams.video
            if not s.disposition & av.stream.Disposition.attached_pic
        ]
        if not streams:
            raise InputError(f"{self.path}: the file has no video stream")
        if not streams[0].codec_context or streams[0].codec_context.name in _TEXT_CODECS:
            raise InputError(f"{self.path}: the file is not a video in a codec that can be decoded")
        return streams[0]

    def _timed_frames(self, container: InputContainer, stream: av.VideoStream) -> Iterator[_Timed]:
        """The times always rise."""
        stream.codec_context.thread_type = "AUTO"
        # Other containers seek to near a time, not to the key frame before it.
        if self.start and any(name in container.format.name for name in ("mp4", "matroska")):
            container.seek(int((self.origin + self.start) / self.time_base), stream=stream)
        previous, duration = None, 1 / self.rate
        slots: deque[int | None] = deque()  # AVI stores no times: its frames fill slots in turn
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise _damaged(self.path)
            if container.format.name == "avi":
                slots.append(packet.dts)
            for frame in stream.decode(packet):
                if frame.is_corrupt:
                    raise _damaged(self.path)
                ticks = slots.popleft() if slots else frame.pts
                time = Fraction(0) if ticks is None else _seconds(stream, ticks) - self.origin
                if previous is not None and time <= previous:
                    time = previous + duration
                previous = max(time, Fraction(0))
                duration = _seconds(stream, frame.duration) or 1 / self.rate
                yield frame, previous, duration


def _damaged(path: Path) -> InputError:
    return InputError(f"{path}: the file is truncated or damaged")


def _seconds(stream: av.stream.Stream, ticks: int | None) -> Fraction:
    base = stream.time_base
    return Fraction((ticks or 0) * base.numerator, base.denominator) if base else Fraction(0)
