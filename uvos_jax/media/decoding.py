"""Decoding every frame of a video from a given time on, and refusing damaged ones."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import av

from uvos_jax.media.container import damaged, open_container, picture_stream, seconds
from uvos_jax.media.damage import without_holes
from uvos_jax.media.joins import JOINABLE, picture_on_one_clock

_INDEXED = ("mp4", "matroska")  # other containers seek to near a time, not to a key frame
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own ones drop the alpha


class Timed(NamedTuple):
    frame: av.VideoFrame
    time: Fraction
    duration: Fraction


@dataclass(frozen=True)
class Decoder:
    path: Path | str
    origin: Fraction  # the file's own time at its start
    rate: Fraction

    def frames(self, start: Fraction = Fraction(0)) -> Iterator[Timed]:
        """All frames from `start` on, after one or more earlier ones. The times always rise."""
        # An index can point to a key frame that is shown after the time asked for.
        for target in (start + 1 - 2**attempt for attempt in count()):
            with open_container(Path(self.path)) as container:
                stream = picture_stream(self.path, container)
                seeks = target > 0 and any(name in container.format.name for name in _INDEXED)
                if seeks:
                    container.seek(int((self.origin + target) / seconds(stream, 1)), stream=stream)
                packets = without_holes(self.path, stream, self.rate, container.demux(stream))
                frames = self.decode(stream, packets, is_midway=seeks)
                first = next(frames, None)
                if not seeks or (first and first.time < start):
                    yield from [first] if first else []
                    yield from frames
                    return

    def decode(
        self,
        stream: av.VideoStream,
        packets: Iterable[av.Packet],
        *,
        is_midway: bool = False,
        live: bool = False,
    ) -> Iterator[Timed]:
        container, context = stream.container, _codec_context(stream)
        context.thread_type = "SLICE" if live else "AUTO"  # each thread would hold back a frame
        if container.format.name in JOINABLE:
            packets = picture_on_one_clock(self.path, packets, self.rate)
        entry, previous, duration = None, None, 1 / self.rate
        slots: deque[int | None] = deque()  # AVI stores no times: its frames fill slots in turn
        for packet in packets:
            if packet.is_corrupt:
                raise damaged(self.path)
            if not packet.size and packet.dts is not None:  # the frame before stays on show
                continue
            if is_midway and entry is None:
                entry = packet.pts
            if container.format.name == "avi":
                slots.append(packet.dts)
            for frame in context.decode(packet):
                ticks = slots.popleft() if slots else frame.pts
                if entry is not None and ticks is not None and ticks < entry:
                    continue  # it refers to frames before the key frame
                if frame.is_corrupt:
                    raise damaged(self.path)
                time = Fraction(0) if ticks is None else seconds(stream, ticks) - self.origin
                if previous is not None and time <= previous:
                    time = previous + duration
                previous = max(time, Fraction(0))
                duration = seconds(stream, frame.duration) or 1 / self.rate
                yield Timed(frame, previous, duration)


def _codec_context(stream: av.VideoStream) -> av.VideoCodecContext:
    context: Any = stream.codec_context
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and context.name in _ALPHA_DECODERS:
        context = av.CodecContext.create(_ALPHA_DECODERS[context.name], "r")
        for tag in "colorspace", "color_range", "color_primaries", "color_trc":
            setattr(context, tag, getattr(stream.codec_context, tag))
    return context
