"""One frame's result as users get it: at the frame's size, cleaned up, and with its objects."""

from fractions import Fraction
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from uvos_jax.inference.matting import find_edge
from uvos_jax.inference.objects import (
    Object,
    box_of,
    describe,
    ids_of_parts,
    ids_of_tracks,
    without_small_parts,
)
from uvos_jax.inference.result import Result, soft_map
from uvos_jax.settings import Cleanup

_FAINT = 8  # of 255, the level up to which a dropped part's halo is followed


class Segmentation:
    """Each map is computed when it is first asked for.

    Attributes:
        frame: the name of its PNG, without the suffix.
        time: in seconds from the start of the input.
        pixels: the frame, as upright uint8 RGB.
    """

    def __init__(
        self, result: Result, cleanup: Cleanup | None = None, start: Fraction = Fraction(0)
    ) -> None:
        self.frame, self.pixels = result.frame.name, result.frame.pixels
        self.time = round(float(start + result.frame.time), 6)
        self.result, self._cleanup = result, cleanup or Cleanup()

    @cached_property
    def mask(self) -> np.ndarray:
        """Bool [H, W]."""
        if self._cleanup.min_area > 1:
            return without_small_parts(self._found, self._cleanup.min_area)
        return self._found

    @cached_property
    def soft(self) -> np.ndarray:
        """Probabilities as uint8 [H, W], shifted so that they are 128 or more just in `mask`."""
        soft = soft_map(self._logits - self._cleanup.least_logit)
        if self.result.frame.alpha is not None:
            soft = np.minimum(soft, self.result.frame.alpha)
        if self._cleanup.min_area > 1:
            count, halos = cv2.connectedComponents((soft >= _FAINT).view(np.uint8))
            is_kept = np.bincount(halos[self.mask], minlength=count) > 0
            is_kept[0] = True
            soft = np.where(self.mask, soft, np.minimum(soft, 127) * is_kept[halos])  # type: ignore[index]
        return soft

    @cached_property
    def ids(self) -> np.ndarray:
        """Uint8 [H, W]: the id of each pixel's object, and 0 outside `mask`."""
        if self.result.objects is None:
            return ids_of_parts(self.mask)
        return ids_of_tracks(self.mask, self.result.objects)

    @cached_property
    def objects(self) -> list[Object]:
        return describe(self.ids, self._logits)

    def cutout(self) -> np.ndarray:
        """Uint8 RGBA [H, W, 4] with straight alpha, and without the background's colour."""
        shape, own_alpha = self.mask, self.result.frame.alpha
        if own_alpha is not None:  # an edge that the input has already stays as it is
            shape = shape | ((own_alpha < 128) & (self._logits > self._cleanup.least_logit))
        picture, box = np.zeros((*shape.shape, 4), np.uint8), box_of(shape)
        if shape[box].size:
            opaque = cv2.cvtColor(self.pixels[box], cv2.COLOR_RGB2RGBA)
            cv2.copyTo(opaque, shape[box].view(np.uint8), picture[box])
        edge = find_edge(self.pixels, shape)
        rgba = np.column_stack([*edge.colours + 0.5, 255 * edge.alpha + 0.5]).astype(np.uint8)
        picture.view(np.uint32).put(edge.places, rgba.view(np.uint32))
        if own_alpha is not None:
            np.minimum(picture[..., 3], own_alpha, out=picture[..., 3])
        return picture

    def to_dict(self) -> dict[str, Any]:
        """Its line in a `.jsonl` file."""
        found = [o._asdict() | {"bbox": list(o.bbox)} for o in self.objects]
        return {"frame": self.frame, "time": self.time, "objects": found}

    @cached_property
    def _logits(self) -> np.ndarray:
        return self.result.full_size_logits()

    @cached_property
    def _found(self) -> np.ndarray:
        """What the input shows as transparent is no object."""
        found, alpha = self._logits > self._cleanup.least_logit, self.result.frame.alpha
        return found if alpha is None else found & (alpha >= 128)
