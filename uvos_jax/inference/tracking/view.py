"""The part of a frame that SAM is shown: an object and its surroundings."""

from typing import NamedTuple

import cv2
import numpy as np

from uvos_jax.cues.resample import Size

MARGIN = 0.25  # on each side, as a share of the object's size
LEAST_SIDE = 0.4  # as a share of the frame's shorter side
MOST_STRETCH = 1.5  # of one side against the other
OUTSIDE = -8.0  # the logit beyond a view


class View(NamedTuple):
    """Its edges are shares of the frame's sides, so it fits a map of any size."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, mask: np.ndarray, frame: Size, margin: float = MARGIN) -> View:
        """Its edges lie between the pixels of `frame`."""
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        whole = np.array(frame[::-1])
        scale = whole / mask.shape[::-1]
        centre, sides = scale * (x + width / 2, y + height / 2), scale * (width, height)
        sides = sides + 2 * margin * np.sqrt(sides.prod())
        least = max(LEAST_SIDE * whole.min(), sides.max() / MOST_STRETCH)
        sides = np.ceil(sides.clip(least)).clip(max=whole)
        corner = np.round(centre - sides / 2).clip(0, whole - sides)
        return cls(*corner / whole, *(corner + sides) / whole)

    def slices(self, size: Size) -> tuple[slice, slice]:
        """The pixels that it covers in a map of this size. There is at least one."""

        def span(start: float, stop: float, length: int) -> slice:
            first = min(round(start * length), length - 1)
            return slice(first, max(round(stop * length), first + 1))

        return span(self.top, self.bottom, size[0]), span(self.left, self.right, size[1])

    def cut(self, whole: np.ndarray, side: int) -> np.ndarray:
        """Its part of a picture or map, as a square."""
        part = whole[self.slices(whole.shape[:2])]
        shrinks = min(part.shape[:2]) > side
        method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
        return cv2.resize(part, (side, side), interpolation=method)

    def paste(self, logits: np.ndarray, size: Size) -> np.ndarray:
        """The logits of its square, in a map of the whole frame."""
        whole = np.full(size, OUTSIDE, np.float32)
        part = whole[self.slices(size)]
        part[:] = cv2.resize(logits, part.shape[::-1], interpolation=cv2.INTER_CUBIC)
        return whole
