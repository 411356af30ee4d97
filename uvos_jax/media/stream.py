"""Video that can be read only once: standard input, a named pipe or a URL."""

import os
import queue
import ssl
import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from fractions import Fraction
from itertools import dropwhile
from pathlib import Path
from typing import Any

import av

from uvos_jax.errors import InputError
from uvos_jax.media import bit_depth
from uvos_jax.media.addresses import STANDARD_INPUT, is_url, label_of
from uvos_jax.media.container import ANY_TAGS, picture_stream, seconds
from uvos_jax.media.damage import without_holes
from uvos_jax.media.decoding import Timed
from uvos_jax.media.footage import Frame
from uvos_jax.media.video import Video

SILENCE_LIMIT = 30  # seconds without data from a server
_ENCRYPTED = ("https:", "rtmps:", "rtsps:", "tls:")
_MISSING_END = Fraction(1, 2)  # seconds by which a whole video can fall short of its stated length


class Stream(Video):
    """It is opened only when it is read. With `live`, no frame waits for later ones."""

    is_stream = True

    def __init__(self, address: str, start: Fraction, end: Fraction | None, live: bool) -> None:
        self.path, self.start, self.end, self.length = label_of(address), start, end, None
        self.files = [Path("/dev/stdin")] if address == STANDARD_INPUT else []
        self._address, self._live, self._threads = address, live, 0
        self._sound: deque[av.Packet] | None = None
        self._has_ended = False
        if address == STANDARD_INPUT and os.isatty(0):
            raise InputError("standard input is a terminal; pipe a video into it")

    def __iter__(self) -> Iterator[Frame]:
        try:
            yield from _in_background(self._read())
        finally:
            self._has_ended = True

    def keep_sound(self) -> None:
        """Call it before the first frame is read."""
        self._sound = deque()

    def sound(self) -> Iterator[av.Packet | None]:
        """The packets of sound, with None whenever no more have come yet."""
        while self._sound or not self._has_ended:
            yield self._sound.popleft() if self._sound else None

    def _read(self) -> Generator[Frame]:
        try:
            self.container = self._open()
            try:
                self._describe(self.container)
                yield from super().__iter__()
            finally:
                if self._sound is None:  # or else its packets still need it
                    self.container.close()
        except av.ExitError:
            raise InputError(f"{self.path}: no data came for {SILENCE_LIMIT} seconds") from None
        except av.FFmpegError as error:
            raise InputError(f"{self.path}: it cannot be read ({error.strerror})") from None

    def _open(self) -> Any:
        # FFmpeg would otherwise study the first five seconds.
        options = {"analyzeduration": "500000", "fpsprobesize": "0"} if self._live else {}
        if not is_url(self._address):
            address = "fd:" if self._address == STANDARD_INPUT else f"file:{self._address}"
            return av.open(address, container_options=options, **ANY_TAGS)
        if self._address.startswith(_ENCRYPTED):
            authorities = ssl.get_default_verify_paths().cafile
            options |= {"tls_verify": "1"} | ({"ca_file": authorities} if authorities else {})
        return av.open(self._address, container_options=options, timeout=SILENCE_LIMIT, **ANY_TAGS)

    def _decoded(self) -> Iterator[Timed]:
        picture = picture_stream(self.path, self.container)
        # A broadcast is joined between key frames.
        joined = dropwhile(lambda packet: not packet.is_keyframe, self._picture_packets(picture))
        packets = without_holes(self.path, picture, self.rate, joined)
        stated, reached = _stated_length(picture), Fraction(0)
        try:
            for timed in self._decoder.decode(picture, packets, live=self._live):
                reached = timed.time + timed.duration
                yield timed
        except av.InvalidDataError:
            if reached or not _is_mp4(picture):
                raise
        if stated and not reached and _is_mp4(picture):
            raise InputError(
                f"{self.path}: no frame decodes. An MP4 with its index at its end cannot be read "
                "in one pass; give it as a file, or send Matroska"
            )
        if reached < stated - self.origin - _MISSING_END:
            raise InputError(
                f"{self.path}: it broke off at {float(reached):.1f} of {float(stated):.1f} s"
            )

    def _picture_packets(self, picture: av.VideoStream) -> Iterator[av.Packet]:
        sounds = () if self._sound is None else self.container.streams.audio
        for packet in self.container.demux(picture, *sounds):
            if packet.stream.index == picture.index:
                yield packet
            elif (
                not self.start or seconds(packet.stream, packet.pts) > self.origin + self.start - 1
            ):
                self._sound.append(packet)  # type: ignore[union-attr]

    def _white_level(self, first: av.VideoFrame) -> float:
        if not bit_depth.is_bright(first.to_ndarray(format="rgb48le")):
            raise InputError(
                f"{self.path}: its first 16-bit frame is too dark to show which value is white; "
                "send 8 bits, or give it as a file"
            )
        return bit_depth.FULL


def _is_mp4(picture: av.VideoStream) -> bool:
    return "mp4" in picture.container.format.name


def _stated_length(picture: av.VideoStream) -> Fraction:
    """In seconds, if the video was a finished MP4 or Matroska file. Otherwise 0."""
    if _is_mp4(picture):
        return seconds(picture, picture.duration)
    with suppress(KeyError, ValueError):
        hours, minutes, rest = map(Fraction, picture.metadata["DURATION"].split(":"))
        return 3600 * hours + 60 * minutes + rest
    return Fraction(0)


def _in_background(frames: Generator[Frame]) -> Iterator[Frame]:
    """Python cannot act on a signal while FFmpeg waits for data, so another thread does that."""
    handed: queue.Queue[Frame | Exception | None] = queue.Queue(1)
    is_unwanted = threading.Event()

    def read() -> None:
        last = None
        try:
            with closing(frames):
                for frame in frames:
                    handed.put(frame)
                    if is_unwanted.is_set():
                        return
        except Exception as error:
            last = error
        if not is_unwanted.is_set():
            handed.put(last)

    threading.Thread(target=read, daemon=True).start()
    try:
        while (item := handed.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        is_unwanted.set()
        if handed.full():
            handed.get()
