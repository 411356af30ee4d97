"""What a folder of grey masks holds: shares of white, or object ids."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from uvos_jax.errors import InputError

VOID_ID = 255
VOID_COLOUR = (224, 224, 192)  # in the palette of DAVIS and PASCAL VOC
ADVICE = "save masks as white on black, or as PNGs with a palette"

_MAX_SMALL_ID = 31
_MOST_IDS = 64  # with more levels, it is a soft map
# The greys of that palette's first 20 ids and of its void. Converters round them up or down.
_PALETTE_GREYS = (15, 19, 34, 38, 52, 53, 57, 72, 75, 76, 90, 94, 109, 113, 128, 133, 147, 151)
_FIRST_GREYS, _VOID_GREYS = (37, 38, 74, 75), (219, 220)
_DIM = slice(8, 128)  # levels that are not black, and that a cut at half of white would lose


class Ids(NamedTuple):
    """Every level above 0 is an object, but for these."""

    void: tuple[int, ...] = ()


def is_binary(grey: np.ndarray) -> bool:
    signed = grey.view(np.int8)  # white is -1
    return bool(signed.max() <= 0 and signed.min() >= -1)


def has_ids_and_void(grey: np.ndarray) -> bool:
    signed = grey.view(np.int8)
    return bool(0 < signed.max() <= _MAX_SMALL_ID and signed.min() == -1)


def areas_of(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each level, its pixels, and those of them whose four neighbours have it too."""
    centre = grey[1:-1, 1:-1]
    neighbours = grey[:-2, 1:-1], grey[2:, 1:-1], grey[1:-1, :-2], grey[1:-1, 2:]
    inside = centre[np.logical_and.reduce([centre == other for other in neighbours])]
    return np.bincount(grey.ravel(), minlength=256), np.bincount(inside, minlength=256)


def ids_of(source: object, masks: Iterable[np.ndarray]) -> Ids | None:
    """None if the levels are shares of white. One soft map ends the search."""
    areas, inside, has_void = np.zeros(256, int), np.zeros(256, int), False
    for grey in masks:
        if is_binary(grey):
            white = np.count_nonzero(grey)
            areas[[0, 255]] += grey.size - white, white
            continue
        own_areas, own_inside = areas_of(grey)
        areas, inside = areas + own_areas, inside + own_inside
        has_void = has_void or has_ids_and_void(grey)
        if np.count_nonzero(areas) > _MOST_IDS:
            return None

    greys = set((np.flatnonzero(areas[1:255]) + 1).tolist())
    if not greys:
        return None
    if max(greys) <= _MAX_SMALL_ID and not has_void:
        return Ids()
    if max(greys) <= _MAX_SMALL_ID:
        if areas[0] and areas[1:255].sum() > areas[255] / 50:
            return Ids(void=(VOID_ID,))
        cause = "255 may be the object, or void beside object ids"
    elif not areas[0]:
        return None
    elif not areas[255] and _are_of_the_palette(greys):
        return Ids(void=_VOID_GREYS)
    elif inside[_DIM].sum() <= areas[_DIM].sum() / 2:  # dim only along outlines
        return None
    elif not areas[128:].any():
        return Ids()
    else:
        cause = "the dark greys may be objects, or background"
    levels = ", ".join(map(str, np.flatnonzero(areas)))
    raise InputError(f"{source}: the masks have the levels {levels}, and {cause}; {ADVICE}")


def _are_of_the_palette(greys: set[int]) -> bool:
    known = {grey - down for grey in _PALETTE_GREYS for down in (0, 1)}.union(_VOID_GREYS)
    return greys <= known and not greys.isdisjoint(_FIRST_GREYS)
