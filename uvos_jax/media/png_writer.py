"""Writing results as PNGs. ISA-L compresses them several times as fast as Pillow's zlib."""

import struct
from pathlib import Path

import numpy as np

from uvos_jax.media.marks import marked_png, png_chunk

_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
_PALETTE_TYPE, _SUB_FILTER = 3, 1


def write_png(
    file: Path, pixels: np.ndarray, palette: np.ndarray | None = None, stamp: str = ""
) -> None:
    """Write uint8 grey, RGB, RGBA or indices, with the mark that lets a later result replace it."""
    from isal import isal_zlib

    height, width, channels = np.atleast_3d(pixels).shape
    samples = pixels.reshape(height, -1)
    rows = np.empty((height, 1 + width * channels), np.uint8)
    rows[:, 0], rows[:, 1 : 1 + channels] = _SUB_FILTER, samples[:, :channels]
    np.subtract(samples[:, channels:], samples[:, :-channels], out=rows[:, 1 + channels :])
    kind = _COLOUR_TYPES[channels] if palette is None else _PALETTE_TYPE
    parts = (
        b"\x89PNG\r\n\x1a\n",
        png_chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8, kind)),
        b"" if palette is None else png_chunk(b"PLTE", palette.tobytes()),
        png_chunk(b"IDAT", isal_zlib.compress(rows.data, 1)),
        png_chunk(b"IEND", b""),
    )
    file.write_bytes(marked_png(b"".join(parts), stamp))
