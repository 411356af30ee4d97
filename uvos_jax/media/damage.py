"""Videos that are cut short, or zeroed in part as unfinished downloads are. FFmpeg plays on."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av

from uvos_jax.media.container import damaged, seconds

_MATROSKA, _SEGMENT, _CLUSTER = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_MP4_BOXES = (b"ftyp", b"mdat", b"moof", b"moov")
# Containers whose lengths are not followed here, and more zeros than each uses as padding.
_ZERO_RUNS = {"mpegts": 256, "flv": 1024, "mxf": 1024, "ogg": 1024, "mpeg": 2400, "asf": 16384}
# These codecs never write a disk block of zeros, and their decoders take one without complaint.
_UNGUARDED_CODECS, _DISK_BLOCK = ("av1", "hevc", "vp8", "vp9"), bytes(4096)
_MOST_READ = 2**24


def is_damaged(path: Path) -> bool:
    """Follows the lengths that the file states. A live recording states none for the whole."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(12)
        if head.startswith(_MATROSKA):
            return _matroska_is_damaged(file, size)
        if head.startswith(b"RIFF"):
            return _avi_is_damaged(file, size)
        return head[4:8] in _MP4_BOXES and _mp4_is_damaged(file, size)


def has_zeroed_tail(path: Path, container: str) -> bool:
    if not (length := _ZERO_RUNS.get(container)):
        return False
    with path.open("rb") as file:
        return _read(file, max(path.stat().st_size - length, 0), length) == bytes(length)


def without_holes(
    path: Path | str, stream: av.VideoStream, rate: Fraction, packets: Iterable[av.Packet]
) -> Iterator[av.Packet]:
    """The stream's packets. Zeros inside a frame, or where frames are missing, are refused."""
    container: Any = stream.container
    is_unguarded = stream.codec_context.codec.canonical_name in _UNGUARDED_CODECS
    run = bytes(_ZERO_RUNS.get(container.format.name, 0))
    places: deque[int] = deque(maxlen=3)  # a parser gives packets out late
    due = None
    for packet in packets:
        if is_unguarded and _DISK_BLOCK in bytes(packet).rstrip(b"\0"):
            raise damaged(path, "a part is zeroed")
        if run and packet.dts is not None and isinstance(path, Path):
            time = seconds(stream, packet.dts)
            places += [packet.pos] if packet.pos else []
            if places and due is not None and time > due:
                with path.open("rb") as file:
                    if run in _read(file, places[0], min(abs(places[-1] - places[0]), _MOST_READ)):
                        raise damaged(path, "a part is zeroed")
            due = time + max(seconds(stream, packet.duration), 1 / rate) * 3 / 2
        yield packet


def _read(file: BinaryIO, at: int, count: int) -> bytes:
    file.seek(at)
    return file.read(count)


def _matroska_is_damaged(file: BinaryIO, size: int) -> bool:
    """An element is an id, a length and a body. A number's first set bit gives its bytes."""
    at, end = 0, size
    while at < end:
        header = _read(file, at, 12).ljust(12, b"\xff")
        id_width = 9 - header[0].bit_length()
        if id_width > 4 or not header[id_width]:
            return True
        width = 9 - header[id_width].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(header[id_width : id_width + width]) & unknown
        at += id_width + width
        if header.startswith(_SEGMENT):
            end = end if length == unknown else at + length
            if end > size:
                return True
        elif not header.startswith(_CLUSTER):
            at += length
    return False


def _avi_is_damaged(file: BinaryIO, size: int) -> bool:
    at, frames_end = 0, 0
    while at + 8 <= size:
        header = _read(file, at, 12)
        end = at + 8 + int.from_bytes(header[4:8], "little")
        if header.startswith(b"RIFF") and size < end < at + 2**32:
            return True
        if header.startswith(bytes(4)):
            return at < frames_end
        if header[8:] == b"movi":
            frames_end = end
        at = at + 12 if header[:4] in (b"RIFF", b"LIST") else end + end % 2
    return False


def _mp4_is_damaged(file: BinaryIO, size: int) -> bool:
    """Only the boxes that matter must be whole: cameras append data of their own."""
    at, is_fragmented = 0, False
    while at < size:
        header = _read(file, at, 16)
        length = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
        if length < 8:  # to the end of the file, or not a box
            return is_fragmented and header.startswith(bytes(8))
        at += length
        is_fragmented |= header[4:8] == b"moof"
        if at > size and header[4:8] in _MP4_BOXES:
            return True
    return False
