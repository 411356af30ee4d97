"""The mark of a result: our name, a checksum that no edited copy matches, and its job's stamp."""

import functools
import os
import re
import struct
from pathlib import Path
from typing import NamedTuple

from isal.isal_zlib import crc32

NAME = "uvos_jax"  # alone, it is the mark of versions up to 0.3

_MARK = re.compile(NAME.encode() + rb" ([0-9a-f]{8})(?: (\{[ -z|~]*\}))?")
_PNG_HEADER, _PNG_KEY = 33, b"Software\0"
_BLOCK, _LONGEST_MARK = 2**20, 4096


def mark(stamp: str = "", checksum: int = 0) -> str:
    return f"{NAME} {checksum:08x} {stamp}".rstrip()


def stamp_of(file: Path) -> str | None:
    """The stamp of a result that is as it was written, which may be empty. None for other files."""
    if file.suffix.lower() == ".png":
        return _stamp_of_png(file.read_bytes())
    if file.suffix.lower() == ".jsonl":
        note = note_beside(file)
        found = _MARK.search(note.read_bytes()) if note.is_file() else None
        return _stamp(found) if found and int(found[1], 16) == checksum_of(file) else None
    inside = _mark_inside(file)
    return _stamp(inside.mark) if inside and inside.mark[1] == inside.actual else None


def png_chunk(kind: bytes, body: bytes) -> bytes:
    return b"".join(
        (struct.pack(">I", len(body)), kind, body, crc32(body, crc32(kind)).to_bytes(4))
    )


def marked_png(content: bytes, stamp: str = "", *, with_checksum: bool = True) -> bytes:
    text = mark(stamp, crc32(content)) if with_checksum else NAME
    chunk = png_chunk(b"tEXt", _PNG_KEY + text.encode())
    return b"".join((content[:_PNG_HEADER], chunk, memoryview(content)[_PNG_HEADER:]))


def is_marked_png(content: bytes) -> bool:
    return _stamp_of_png(content) is not None


def fill_in_mark(file: Path) -> None:
    """Give the `mark` in a finished video's or JPEG's tags its checksum."""
    if not (inside := _mark_inside(file)):
        raise ValueError(f"{file} has no mark to fill in")
    with file.open("r+b") as opened:
        opened.seek(inside.offset)
        opened.write(inside.actual)


def note_beside(file: Path) -> Path:
    """JSON lines have no tags, so their mark is a hidden file."""
    return file.with_name(f".uvos-{crc32(os.fsencode(file.name)):08x}")


def checksum_of(file: Path, most_blocks: int | None = None) -> int:
    """Of the whole file, or of that many megabytes spread evenly over a longer one."""
    size, checksum = file.stat().st_size, 0
    step = max(_BLOCK, (size - _BLOCK) // (most_blocks - 1)) if most_blocks else _BLOCK
    with file.open("rb") as opened:
        for at in range(0, size, step):
            opened.seek(at)
            checksum = crc32(opened.read(_BLOCK), checksum)
    return checksum


def _stamp(found: re.Match[bytes]) -> str:
    return (found[2] or b"").decode()


def _stamp_of_png(content: bytes) -> str | None:
    if not (found := _MARK.match(content, _PNG_HEADER + 8 + len(_PNG_KEY))):
        return None
    end = _PNG_HEADER + 12 + int.from_bytes(content[_PNG_HEADER : _PNG_HEADER + 4])
    is_intact = marked_png(content[:_PNG_HEADER] + content[end:], _stamp(found)) == content
    return _stamp(found) if is_intact else None


class _Inside(NamedTuple):
    mark: re.Match[bytes]
    offset: int  # of its checksum
    actual: bytes  # the checksum of all the file's other bytes


def _mark_inside(path: Path) -> _Inside | None:
    with path.open("rb") as file:
        checksum, at = 0, 0
        while True:
            found = _MARK.search(block := file.read(_BLOCK + _LONGEST_MARK))
            if found and found.start() < _BLOCK:
                break
            if len(block) <= _BLOCK:
                return None
            checksum, at = crc32(block[:_BLOCK], checksum), file.seek(at + _BLOCK)
        checksum = crc32(block[: found.start(1)] + block[found.end(1) :], checksum)
        for block in iter(functools.partial(file.read, _BLOCK), b""):
            checksum = crc32(block, checksum)
    return _Inside(found, at + found.start(1), b"%08x" % checksum)
