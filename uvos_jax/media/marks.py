"""The mark of a result: our name and a checksum of the file, which no edited copy matches."""

import functools
import re
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

NAME = "uvos_jax"  # alone, it is the mark of versions up to 0.3
BLANK_MARK = f"{NAME} {0:08x}"

_MARK = re.compile(NAME.encode() + rb" ([0-9a-f]{8})")
_PNG_HEADER, _PNG_KEY = 33, b"tEXtSoftware\0"
_BLOCK = 2**20


def marked_png(content: bytes, *, with_checksum: bool = True) -> bytes:
    mark = f"{NAME} {zlib.crc32(content):08x}" if with_checksum else NAME
    chunk = _PNG_KEY + mark.encode()
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return content[:_PNG_HEADER] + framed + content[_PNG_HEADER:]


def is_marked_png(content: bytes) -> bool:
    chunk_end = _PNG_HEADER + 8 + len(_PNG_KEY + BLANK_MARK.encode())
    return marked_png(content[:_PNG_HEADER] + content[chunk_end:]) == content


def fill_in_mark(video: Path) -> None:
    """Complete the `BLANK_MARK` in a finished video's tags."""
    if not (checksum := _checksum_of(video)):
        raise ValueError(f"{video} has no mark to fill in")
    with video.open("r+b") as file:
        file.seek(checksum.offset)
        file.write(checksum.actual)


def is_marked_video(video: Path) -> bool:
    checksum = _checksum_of(video)
    return checksum is not None and checksum.stated == checksum.actual


class _Checksum(NamedTuple):
    offset: int
    stated: bytes
    actual: bytes  # of all the file's other bytes


def _checksum_of(video: Path) -> _Checksum | None:
    with video.open("rb") as file:
        checksum, at = 0, 0
        while not (mark := _MARK.search(block := file.read(_BLOCK + len(BLANK_MARK)))):
            if len(block) <= _BLOCK:
                return None
            checksum, at = zlib.crc32(block[:_BLOCK], checksum), file.seek(at + _BLOCK)
        checksum = zlib.crc32(block[: mark.start(1)] + block[mark.end(1) :], checksum)
        for block in iter(functools.partial(file.read, _BLOCK), b""):
            checksum = zlib.crc32(block, checksum)
    return _Checksum(at + mark.start(1), mark[1], b"%08x" % checksum)
