"""Writing results as PNGs. ISA-L compresses them several times as fast as Pillow's zlib."""

import struct
from pathlib import Path

import numpy as np
from isal import isal_zlib

from uvos_jax.media.marks import marked_png, png_chunk

_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
_PALETTE_TYPE, _UP_FILTER = 3, 2
_BAND = 40  # rows that are compressed together
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"

Bands = dict[int, tuple[bytes, bytes]]  # by their first row: filtered, and compressed


def write_png(
    file: Path,
    pixels: np.ndarray,
    palette: np.ndarray | None = None,
    stamp: str = "",
    known: Bands | None = None,
) -> None:
    """Write uint8 grey, RGB, RGBA or indices, with the mark that lets a later result replace it.

    Given the same `known` for each frame of a clip, it compresses a still background only once.
    """
    height, width, channels = np.atleast_3d(pixels).shape
    samples = pixels.reshape(height, -1)
    rows = np.empty((height, 1 + width * channels), np.uint8)
    rows[:, 0], rows[0, 1:] = _UP_FILTER, samples[0]
    np.subtract(samples[1:], samples[:-1], out=rows[1:, 1:])
    kind = _COLOUR_TYPES[channels] if palette is None else _PALETTE_TYPE
    parts = (
        b"\x89PNG\r\n\x1a\n",
        png_chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8, kind)),
        b"" if palette is None else png_chunk(b"PLTE", palette.tobytes()),
        png_chunk(b"IDAT", _compressed(rows, {} if known is None else known)),
        png_chunk(b"IEND", b""),
    )
    file.write_bytes(marked_png(b"".join(parts), stamp))


def _compressed(rows: np.ndarray, known: Bands) -> bytes:
    """A zlib stream whose bands stand alone, so that its bytes do not depend on what is `known`."""
    pieces = [_ZLIB_HEADER]
    for top in range(0, len(rows), _BAND):
        band = rows[top : top + _BAND].tobytes()
        earlier, piece = known.get(top, (b"", b""))
        if band != earlier:
            packer = isal_zlib.compressobj(1, wbits=-15)
            piece = packer.compress(band) + packer.flush(isal_zlib.Z_SYNC_FLUSH)
            known[top] = band, piece
        pieces.append(piece)
    return b"".join([*pieces, _LAST_BLOCK, isal_zlib.adler32(rows.data).to_bytes(4)])
