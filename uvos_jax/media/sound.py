"""Carrying a video's sound over to a new file."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from uvos_jax.errors import InputError
from uvos_jax.media.container import open_container, picture_stream, seconds
from uvos_jax.media.joins import JOINABLE, picture_on_one_clock, shifted, sound_on_one_clock
from uvos_jax.media.stream import Stream
from uvos_jax.media.video import Video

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
_LOWEST_MP3_RATE = 16000  # in MP4
_LABELS = ("language", "title", "name")


def copy_sound(video: Video, output: OutputContainer) -> Generator[Fraction | None]:
    """Write the sound between the video's start and end, yielding the time reached as it goes.

    The first step only adds the tracks to `output`, as they must all exist before any packet.
    It yields None when a stream has no more sound yet.
    """
    opened = (
        nullcontext(video.container)
        if isinstance(video, Stream)
        else open_container(Path(video.path))
    )
    with opened as source:
        # A track without a decoder, such as an iPhone's spatial one, repeats the main track.
        streams = [s for s in source.streams.audio if s.codec_context and s.codec_context.rate]
        tracks = {stream.index: _add_track(stream, output) for stream in streams}
        yield Fraction(-1)
        try:
            for packet in _chosen_packets(video, source, streams) if streams else ():
                if packet is None:
                    yield None
                    continue
                time = seconds(packet.stream, packet.pts)
                track, is_copy = tracks[packet.stream_index]
                if is_copy:
                    packet.stream = track
                    output.mux(packet)
                else:
                    output.mux([p for frame in _decoded(packet) for p in track.encode(frame)])
                yield time
            for track, is_copy in tracks.values():
                if not is_copy:
                    output.mux(track.encode(None))
        except av.error.ArgumentError:
            raise InputError(
                f"{video.path}: its sound cannot be written as {output.format.name}; choose "
                "another format, or a folder"
            ) from None


def _chosen_packets(
    video: Video, source: InputContainer, streams: list[av.AudioStream]
) -> Iterator[av.Packet | None]:
    """Those between the start and the end, timed from the start."""
    packets: Iterable[av.Packet | None]
    if isinstance(video, Stream):
        packets = video.sound()
    elif source.format.name in JOINABLE:
        packets = sound_on_one_clock(source.demux(*streams), _shifts_of_pieces(video))
    else:
        packets = source.demux(*streams)
    for packet in packets:
        if packet is None:
            yield None
            continue
        if packet.pts is None or packet.dts is None or not packet.size:
            continue
        time = seconds(packet.stream, packet.pts) - video.origin
        if video.end is not None and time >= video.end:
            if time > video.end + 1:  # by now every track is past the end
                return
        elif not video.start or time + seconds(packet.stream, packet.duration) > video.start:
            yield shifted(packet, -video.origin - video.start)


def _shifts_of_pieces(video: Video) -> list[Fraction]:
    shifts: list[Fraction] = []
    with open_container(Path(video.path)) as source:
        stream = picture_stream(video.path, source)
        for packet in picture_on_one_clock(video.path, source.demux(stream), video.rate, shifts):
            if video.end is not None and seconds(stream, packet.dts) - video.origin > video.end:
                break
    return shifts


def _decoded(packet: av.Packet) -> list[Any]:
    try:
        return packet.decode()
    except av.error.InvalidDataError:  # recordings often begin or end inside a packet
        return []


def _add_track(stream: av.AudioStream, output: OutputContainer) -> tuple[av.AudioStream, bool]:
    context, container = stream.codec_context, output.format.name
    codec = context.codec.canonical_name
    is_copy = codec in _COPIED[container] and not (
        (codec, container) == ("mp3", "mp4") and context.rate < _LOWEST_MP3_RATE
    )
    track: Any
    if is_copy:
        track = output.add_stream_from_template(stream)
    else:
        layout = "mono" if context.channels == 1 else "stereo"
        track = output.add_stream(
            "libopus" if container == "webm" else "aac", rate=48000, layout=layout
        )
    labels = {key.lower(): text for key, text in stream.metadata.items() if key.lower() in _LABELS}
    if "name" in labels:  # MP4's word for the title
        labels["title"] = labels.pop("name")
    track.metadata.update(labels)
    track.disposition = stream.disposition
    return track, is_copy
