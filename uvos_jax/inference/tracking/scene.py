"""What tracking knows of one frame."""

from typing import NamedTuple

import numpy as np

from uvos_jax.inference.record import Record
from uvos_jax.inference.tracking import regions
from uvos_jax.inference.tracking.view import OUTSIDE, View

FRINGE = 0.008  # how far our map may spill over an object's edge, as a share of the frame's side
THIN = 0.006  # the radius of what is too thin to be an object by itself


class Sighting(NamedTuple):
    """One object in one frame."""

    view: View
    logits: np.ndarray  # SAM's, within the view
    mask: np.ndarray  # the same as bool, at the size of our map
    is_backed: bool  # our map shows it too
    extra: object = None


class Scene:
    """A judged frame, with the objects seen in it so far."""

    def __init__(self, record: Record) -> None:
        assert record.logits is not None
        self.pixels, self.logits = record.frame.pixels, record.logits
        self.found = self.logits > 0
        self.sightings: dict[int, Sighting] = {}
        self.dismissed = np.zeros_like(self.found)  # parts that were tried, and are no object

    def taken(self) -> np.ndarray:
        masks = [sighting.mask for sighting in self.sightings.values()]
        return np.any([np.zeros_like(self.found), *masks], 0)

    def unexplained(self) -> np.ndarray:
        """What our map shows apart from the objects and their fringes."""
        return regions.thick(self.found & ~regions.grown(self.taken(), FRINGE), THIN)

    def view_of(self, mask: np.ndarray, margin: float | None = None) -> View:
        return View.around(mask, self.pixels.shape[:2], margin)

    def logits_of(self, part: np.ndarray) -> np.ndarray:
        """Our map, without anything else that it shows."""
        return np.where(self.found & ~part, np.float32(OUTSIDE), self.logits)
