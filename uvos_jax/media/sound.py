"""Carrying a video's sound over to a new file."""

from collections.abc import Generator
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer

from uvos_jax.media.video import Video, open_container

# Codecs that each container holds and that players then accept. Any other is encoded anew.
_COPIED = {
    "mp4": ("aac", "ac3", "alac", "eac3", "flac", "mp3", "opus"),
    "mov": (
        "aac",
        "ac3",
        "alac",
        "eac3",
        "mp3",
        "pcm_f32le",
        "pcm_s16be",
        "pcm_s16le",
        "pcm_s24be",
        "pcm_s24le",
    ),
    "webm": ("opus", "vorbis"),
}
_COPIED["matroska"] = tuple({codec for codecs in _COPIED.values() for codec in codecs})


def copy_sound(video: Video, output: OutputContainer) -> Generator[Fraction, None, None]:
    """Write the sound between the video's start and end, yielding the time reached as it goes.

    The first step only adds the tracks to `output`, as they must all exist before any packet.
    """
    offset = video.origin + video.start
    with open_container(video.path) as source:
        # A track without a decoder, such as an iPhone's spatial one, repeats the main track.
        tracks = {s.index: _add_track(s, output) for s in source.streams.audio if s.codec_context}
        yield Fraction(-1)
        for packet in source.demux(streams=list(tracks)) if tracks else ():
            if packet.pts is None or packet.dts is None:
                continue
            time, length = (
                packet.pts * packet.time_base - offset,
                (packet.duration or 0) * packet.time_base,
            )
            if video.end is not None and time >= video.end - video.start:
                if time > video.end - video.start + 1:  # by now every track is past the end
                    break
                continue
            if video.start and time + length <= 0:
                continue
            track, is_copy = tracks[packet.stream_index]
            shift = round(offset / packet.time_base)
            packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
            if is_copy:
                packet.stream = track
                output.mux(packet)
            else:
                frames: Any = packet.decode()
                output.mux([encoded for frame in frames for encoded in track.encode(frame)])
            yield time
        for track, is_copy in tracks.values():
            if not is_copy:
                output.mux(track.encode(None))


def _add_track(stream: av.AudioStream, output: OutputContainer) -> tuple[av.AudioStream, bool]:
    if stream.codec_context.codec.canonical_name in _COPIED[output.format.name]:
        return output.add_stream_from_template(stream), True
    codec = "libopus" if output.format.name == "webm" else "aac"
    layout = "mono" if stream.codec_context.channels == 1 else "stereo"
    return output.add_stream(codec, rate=48000, layout=layout), False  # type: ignore[return-value]
