"""Whether a video file is shorter than its header says. FFmpeg plays such a file without a word."""

from pathlib import Path
from typing import BinaryIO

_MATROSKA, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_MP4_BOXES = (b"ftyp", b"mdat", b"moof", b"moov")


def is_truncated(path: Path) -> bool:
    """Knows MP4, QuickTime, Matroska, WebM and AVI. A live recording states no length."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(256)
        if head.startswith(_MATROSKA):
            return _matroska_end(head) > size
        if head.startswith(b"RIFF"):
            return size < 8 + int.from_bytes(head[4:8], "little") < 2**32
        return head[4:8] in _MP4_BOXES and _mp4_end(file, size) > size


def _matroska_end(head: bytes) -> int:
    before, segment, after = head.partition(_MATROSKA_SEGMENT)
    width = 9 - after[0].bit_length() if after else 1  # the first set bit gives the number's bytes
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(after[:width]) & unknown
    return 0 if length == unknown else len(before + segment) + width + length


def _mp4_end(file: BinaryIO, size: int) -> int:
    """Where the last box that matters ends. Cameras append data of their own after it."""
    start, end = 0, 0
    while start < size:
        file.seek(start)
        header = file.read(16)
        length = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
        if length < 8:  # to the end of the file, or not a box
            break
        start += length
        end = start if header[4:8] in _MP4_BOXES else end
    return end
