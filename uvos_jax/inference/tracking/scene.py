"""What tracking knows of one frame."""

from typing import NamedTuple

import numpy as np

from uvos_jax.inference.record import Record
from uvos_jax.inference.tracking import regions
from uvos_jax.inference.tracking.view import MARGIN, OUTSIDE, View

# Of the square that SAM sees, in pixels. Both are whole numbers of the encoder's widest windows.
SIDE, SMALL_SIDE = 672, 448

DWARFING = 4  # a ratio of areas

# As shares of the frame's side:
FRINGE = 0.008  # how far our map may spill over an object's edge
SLIVER = 0.006  # the radius of what is too thin to be an object by itself


class Sighting(NamedTuple):
    """One object in one frame."""

    view: View
    logits: np.ndarray  # SAM's, within the view
    mask: np.ndarray  # the same as bool, at the size of our map
    is_backed: bool  # our map shows it too


class Scene:
    """A judged frame, with the objects seen in it so far."""

    def __init__(self, record: Record) -> None:
        assert record.logits is not None
        self.pixels, self.logits = record.frame.pixels, record.logits
        self.found = self.logits > 0
        self.sightings: dict[int, Sighting] = {}
        self.tried = np.zeros_like(self.found)  # parts that are not to be seeds again
        self.refuted = np.zeros_like(self.found)  # what other frames show to be no subject

    def taken(self) -> np.ndarray:
        masks = [sighting.mask for sighting in self.sightings.values()]
        return np.any([np.zeros_like(self.found), *masks], 0)

    def dwarfs(self, area: int | np.ndarray) -> bool | np.ndarray:
        """Whether it has an object far larger than this."""
        return self._largest_area() > DWARFING * area

    def side_for(self, part: np.ndarray) -> int:
        """Beside a larger object, a new one is seen at the small side, for a third of the cost."""
        is_main = regions.area(part) > self._largest_area()
        return SIDE if is_main and max(self.pixels.shape) > SMALL_SIDE else SMALL_SIDE

    def unexplained(self) -> np.ndarray:
        """What our map shows apart from the objects and their fringes."""
        return regions.thick(self.found & ~regions.grown(self.taken(), FRINGE), SLIVER)

    def view_of(self, mask: np.ndarray, margin: float = MARGIN) -> View:
        return View.around(mask, self.pixels.shape[:2], margin)

    def logits_of(self, part: np.ndarray) -> np.ndarray:
        """Our map, without anything else that it shows."""
        return np.where(self.found & ~part, np.float32(OUTSIDE), self.logits)

    def _largest_area(self) -> int:
        return max((regions.area(sighting.mask) for sighting in self.sightings.values()), default=0)
