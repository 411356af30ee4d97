"""Masks in the many encodings that data sets and other methods use."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from uvos_jax.errors import InputError
from uvos_jax.media import grey_masks
from uvos_jax.media.grey_masks import VOID_COLOUR, VOID_ID, Ids
from uvos_jax.media.marks import is_marked_png
from uvos_jax.media.pictures import File, MemoryFile, alpha_of, decode_8_bits
from uvos_jax.media.sparse_png import read_grey_png
from uvos_jax.storage import visible_entries

_LEAST_COLOUR = 32  # between channels; less is a tint of compression
_MOST_COLOURS = 64  # of a palette that was saved as RGB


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
    grey = _decode(file)
    if isinstance(grey, Mask):
        return grey
    is_binary = grey_masks.is_binary(grey)
    if isinstance(file, Path):  # one file's levels can mean several things, so its folder decides
        ids = _ids_of_folder(file.parent, file.suffix, is_binary, file.parent.stat().st_mtime_ns)
    else:
        ids = grey_masks.ids_of(file, [grey])
    if ids is None:
        return Mask(grey)
    return _without_void(grey > 0, np.isin(grey, ids.void))


def _without_void(objects: np.ndarray, void: np.ndarray) -> Mask:
    return hard_mask(objects & ~void, void if void.any() else None)


@functools.lru_cache(maxsize=4096)
def _ids_of_folder(folder: Path, suffix: str, is_binary: bool, _modified: int) -> Ids | None:
    """For black and white, two samples tell whether white may be the void of a folder of ids."""
    files = [file for file in visible_entries(folder) if file.suffix == suffix]
    samples = files[:: len(files) // 2 + 1]
    if is_binary and not any(map(grey_masks.has_ids_and_void, _greys(samples))):
        return None
    return grey_masks.ids_of(folder, _greys(files))


def _greys(files: Iterable[Path]) -> Iterator[np.ndarray]:
    for file in files:
        with suppress(InputError, OSError):  # it is refused when its own turn comes
            if not isinstance(grey := _decode(file), Mask):
                yield grey


def _decode(file: File) -> Mask | np.ndarray:
    """The mask if the file leaves no doubt, or else its grey levels as seen on black."""
    loaded = MemoryFile(str(file), file.read_bytes())
    if (grey := read_grey_png(loaded)) is not None:
        return Mask(grey) if is_marked_png(loaded.content) else grey
    image = decode_8_bits(file, loaded.content, is_mask=True)
    if image.mode == "1":
        return Mask(np.asarray(image.convert("L")))
    if image.mode == "L":
        return np.asarray(image)
    if image.mode == "P":
        colours = np.reshape(image.getpalette() or [], (-1, 3))
        if np.ptp(colours, axis=1).any():  # a palette of greys is only a way to store grey
            return _of_palette(np.asarray(image), colours)
    return _of_channels(file, image)


def _of_palette(ids: np.ndarray, colours: np.ndarray) -> Mask:
    """The background is id 0, unless an optimiser has reordered the palette and moved black."""
    blacks = np.flatnonzero(~colours.any(1))
    moved = np.intersect1d(blacks, ids) if colours[0].any() else blacks
    background = int(moved[0]) if moved.size else 0
    void = np.zeros(ids.shape, bool)
    for void_id in {VOID_ID, *np.flatnonzero((colours == VOID_COLOUR).all(1)).tolist()}:
        void |= void_id != background and ids == void_id
    return _without_void(ids != background, void)


def _of_channels(file: File, image: Image.Image) -> Mask | np.ndarray:
    alpha = alpha_of(image)
    on_black = image.convert("RGBA").convert("RGBa")
    red, green, blue, _ = map(np.asarray, on_black.split())
    brightest = np.maximum(np.maximum(red, green), blue)
    if alpha is not None and alpha.min() < 128 and not brightest.any():
        return Mask(alpha)  # the shape is in the alpha alone
    if (brightest - np.minimum(np.minimum(red, green), blue)).max() < _LEAST_COLOUR:
        return brightest

    is_cut_out = alpha is not None and not alpha.min()
    if on_black.getcolors(_MOST_COLOURS) and _is_mostly_flat(brightest):
        if is_cut_out or not brightest.min():
            void = (red == VOID_COLOUR[0]) & (green == VOID_COLOUR[1]) & (blue == VOID_COLOUR[2])
            return _without_void(brightest > 0, void)
    elif alpha is not None and is_cut_out:
        return Mask(alpha)
    lit = np.count_nonzero(brightest >= _LEAST_COLOUR)
    if lit == brightest.size:
        cause = "it has colours, but no black to be the background"
    elif np.count_nonzero(brightest >= 160) < lit / 2:
        cause = "it has dark colours that are blended or compressed"
    else:
        return Mask(brightest)
    raise InputError(f"{file}: {cause}, so the object is unclear; {grey_masks.ADVICE}")


def _is_mostly_flat(brightest: np.ndarray) -> bool:
    """Whether its levels are regions, and not the blends along a smooth outline."""
    areas, inside = grey_masks.areas_of(brightest)
    present = np.count_nonzero(areas[1:])
    return bool(present <= 4 or np.count_nonzero(inside[1:]) > present / 2)
