"""Reading a grey mask without unfiltering its black parts, where decoders spend most time."""

import re
import struct
import zlib

import cv2
import numpy as np
from PIL import Image

from uvos_jax.media.pictures import File, check_size

_GREY = re.compile(
    rb"(?s)\x89PNG\r\n\x1a\n.{4}IHDR(.{8})\x08\0\0\0\0.{4}"
)  # 8 bits, not interlaced
_ORIENTED = re.compile(rb"eXIf|exif|xmp")  # a chance match only costs time
# A stored row is its filter's number, then differences. SUB's are from the left neighbour, and
# those of later filters also from the row above.
_SUB, _LAST_FILTER = 1, 4


def read_grey_png(file: File) -> np.ndarray | None:
    """What `decode` gives for a plain grey PNG. None for other files, and damaged ones."""
    from isal import isal_zlib

    content = file.read_bytes()
    if not (header := _GREY.match(content)) or _ORIENTED.search(content):
        return None
    width, height = struct.unpack(">II", header[1])
    check_size(file, height, width)
    try:
        inflater = isal_zlib.decompressobj()
        stream = inflater.decompress(_pixel_chunks(content, header.end()), height * (width + 1) + 1)
        rows = np.frombuffer(stream, np.uint8).reshape(height, width + 1)
    except isal_zlib.error, struct.error, ValueError:  # type: ignore[misc]
        return None
    if not inflater.eof or not rows[:, 1:].size or rows[:, 0].max() > _LAST_FILTER:
        return None
    return _sum_along_rows(rows[:, 1:]) if (rows[:, 0] == _SUB).all() else _unfilter_band(rows)


def _pixel_chunks(content: bytes, at: int) -> bytes:
    chunks = []
    while at < len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        if kind == b"acTL":
            raise ValueError("the PNG is animated")
        if kind == b"IDAT":
            chunks.append(content[at + 8 : at + 8 + length])
        at += length + 12
    return b"".join(chunks)


def _sum_along_rows(differences: np.ndarray) -> np.ndarray:
    """Left of the box that holds differences all is black, and right of it nothing changes."""
    pixels = np.zeros(differences.shape, np.uint8)
    left, top, width, height = cv2.boundingRect(differences)
    rows, right = slice(top, top + height), left + width
    np.cumsum(differences[rows, left:right], 1, np.uint8, out=pixels[rows, left:right])
    pixels[rows, right:] = pixels[rows, right - 1, None]
    return pixels


def _unfilter_band(rows: np.ndarray) -> np.ndarray:
    """Pillow takes the rows from the first difference to where black begins again."""
    pixels = np.zeros(rows[:, 1:].shape, np.uint8)
    _, top, _, height = cv2.boundingRect(rows[:, 1:])
    if height:
        black = np.flatnonzero(rows[top + height :, 0] <= _SUB)
        band = slice(top, top + height + black[0] if black.size else None)
        stored = zlib.compress(rows[band], 0)
        pixels[band] = np.asarray(
            Image.frombytes("L", pixels[band].shape[::-1], stored, "zip", "L")
        )
    return pixels
