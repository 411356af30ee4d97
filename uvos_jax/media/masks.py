"""Masks in the many encodings that data sets and other methods use."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from uvos_jax.media.pictures import File, MemoryFile, decode, list_pictures
from uvos_jax.media.sparse_png import read_grey_png

VOID_ID = 255
MAX_GREY_ID = 31  # a folder of grey masks with nothing brighter holds object ids, not soft maps


class Mask(NamedTuple):
    levels: np.ndarray  # uint8 [H, W]; 255 is surely object
    void: np.ndarray | None = None  # bool [H, W]: pixels that are not scored

    @property
    def foreground(self) -> np.ndarray:
        return self.levels >= 128


def hard_mask(foreground: np.ndarray, void: np.ndarray | None = None) -> Mask:
    return Mask(foreground.astype(np.uint8) * np.uint8(255), void)


def read_mask(file: File) -> Mask:
    """Read a mask or a soft map, with all objects merged."""
    picture = _decode(file)
    if isinstance(picture, Image.Image) and picture.mode == "P":
        colours = np.reshape(picture.getpalette() or [], (-1, 3))
        if np.ptp(colours, axis=1).any():  # a palette of greys is only a way to store grey
            return _of_ids(np.asarray(picture), colours)

    grey = _grey(picture)
    peak = grey.max()
    # One faint map could be either, so its neighbours decide.
    if 0 < peak <= MAX_GREY_ID and (not isinstance(file, Path) or _holds_ids(file.parent)):
        return hard_mask(grey > 0)
    return Mask((grey >> 8 if peak > 255 else grey).astype(np.uint8, copy=False))


def _decode(file: File) -> np.ndarray | Image.Image:
    file = MemoryFile(str(file), file.read_bytes())
    return decode(file) if (grey := read_grey_png(file)) is None else grey


def _of_ids(ids: np.ndarray, colours: np.ndarray) -> Mask:
    """The background is id 0, unless an optimiser has reordered the palette and moved black."""
    blacks = np.flatnonzero(~colours.any(1))
    moved = np.intersect1d(blacks, ids) if colours[0].any() else blacks
    background = int(moved[0]) if moved.size else 0
    void = (ids == VOID_ID) & (background != VOID_ID)
    return hard_mask((ids != background) & ~void, void if void.any() else None)


def _grey(image: np.ndarray | Image.Image) -> np.ndarray:
    """The brightest channel, as seen on black."""
    if isinstance(image, np.ndarray) or image.mode == "L" or image.mode.startswith("I"):
        return np.asarray(image)
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    red, green, blue, _ = map(np.asarray, image.convert("RGBA").convert("RGBa").split())
    return np.maximum(np.maximum(red, green), blue)


def _holds_ids(folder: Path) -> bool:
    return _all_faint(folder, folder.stat().st_mtime_ns)


@functools.lru_cache(maxsize=4096)
def _all_faint(folder: Path, _modified: int) -> bool:
    return all(_grey(_decode(path)).max() <= MAX_GREY_ID for path in list_pictures(folder).values())
