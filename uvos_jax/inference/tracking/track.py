"""Following one object from frame to frame, and checking it against our map."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from uvos_jax.inference.tracking import regions
from uvos_jax.inference.tracking.prompting import outline
from uvos_jax.inference.tracking.sam import Sam
from uvos_jax.inference.tracking.scene import Scene, Sighting
from uvos_jax.inference.tracking.view import MARGIN, OUTSIDE, View
from uvos_jax.models.sam2 import Features, Memory, Recalled
from uvos_jax.models.sam2.memory import POINTER_AGES

RECENT = 2  # frames in memory, beside the first and the latest anchor
BACKING = 0.4  # the share of an object that our map must show, to back it
DUPLICATE = 0.7  # the share of an object within others, from which it is taken to be hidden

PATIENCE_EARNED = 10  # frames without backing that each backed frame allows
MOST_PATIENCE = 300
MOST_HIDDEN = 24  # frames in a row
SEARCH_MARGIN = 1.0  # in place of `MARGIN`, for a hidden object
MOST_HIDDEN_AT_EDGE = 1  # or the next object to enter there would get its id

TRUSTED = 0.8  # the overlap of a prompted mask with our map, from which it can be an anchor
DRIFTED = 0.6  # the share of a track within that mask, below which the track has drifted
DRIFT_FRAMES = 4  # in a row, before the track starts again
ANCHOR_GAP = 8  # frames


class Crop(NamedTuple):
    """A view of one frame, as SAM has encoded it."""

    view: View
    side: int
    features: Features

    @classmethod
    def of(cls, sam: Sam, scene: Scene, view: View, side: int) -> Crop:
        return cls(view, side, sam.encode(view.cut(scene.pixels, side)))


class Seed(NamedTuple):
    """A prompted mask that a track can start from."""

    crop: Crop
    sighting: Sighting
    agreement: float  # with the part of our map that prompted it

    @classmethod
    def of(cls, sam: Sam, scene: Scene, part: np.ndarray, crop: Crop) -> Seed:
        view, side, features = crop
        logits = outline(sam, features, view.cut(scene.logits_of(part), side // 4))
        mask = view.paste(logits, part.shape) > 0
        return cls(crop, Sighting(view, logits, mask, True), regions.overlap(mask, part))

    def memory(self, sam: Sam) -> Memory:
        mask = cv2.resize(self.sighting.logits, None, fx=4, fy=4) > 0
        return sam.anchor(self.crop.features, mask)


class Track:
    """It goes one way in time from its seed."""

    _mask: np.ndarray  # the last that was seen
    _since_anchor: int

    def __init__(self, sam: Sam, seed: Seed) -> None:
        self._sam, self._side = sam, seed.crop.side
        self._patience = PATIENCE_EARNED
        self._hidden = 0
        self.quality = 1.0  # SAM's opinion of the last mask
        self._start(seed)

    @property
    def has_ended(self) -> bool:
        has_left = self._hidden > MOST_HIDDEN_AT_EDGE and regions.touches_edge(self._mask)
        return has_left or self._patience <= 0 or self._hidden > MOST_HIDDEN

    def earn(self, patience: int) -> None:
        self._patience = min(self._patience + patience, MOST_PATIENCE)

    def follow(self, scene: Scene) -> Sighting | None:
        """Look for the object in the next frame, apart from the objects seen there already."""
        taken = scene.taken()
        free = scene.found & ~taken
        view, _, features = crop = Crop.of(self._sam, scene, self._view(scene, free), self._side)
        answer = self._sam.follow(features, self._recalled())
        best = 1 + answer.quality[1:].argmax()
        logits = np.clip(answer.logits[1:], OUTSIDE, -OUTSIDE).mean(0)
        mask = view.paste(logits, free.shape) > 0

        is_backed = regions.share(mask, scene.found) >= BACKING
        # Only our map can vouch for an object that comes back, or that leaps.
        carries_on = not self._hidden and regions.share(mask, self._mask) > 0
        is_own = regions.share(mask, taken) < DUPLICATE
        if not (answer.presence > 0 and is_own and (is_backed or carries_on)):
            self._hidden, self.quality = self._hidden + 1, 0
            return None

        self._hidden, self.quality, self._mask = 0, float(answer.quality[best]), mask
        self.earn(PATIENCE_EARNED if is_backed else -1)
        self._recent.appendleft(self._sam.remember(features, logits, answer.pointers[best]))
        self._since_anchor += 1
        sighting = Sighting(view, logits, mask, is_backed)
        if (part := regions.parts_touching(free, mask)).any():
            return self._checked(sighting, Seed.of(self._sam, scene, part, crop), part)
        return sighting

    def _start(self, seed: Seed) -> None:
        self._anchors = [seed.memory(self._sam)]
        self._recent: deque[Memory] = deque(maxlen=POINTER_AGES - 2)  # the latest first
        self._mask = seed.sighting.mask
        self._since_anchor = self._drifting = 0

    def _checked(self, tracked: Sighting, seed: Seed, part: np.ndarray) -> Sighting:
        """Where SAM and our map agree on a better mask than the track's, learn from it."""
        prompted = seed.sighting.mask
        is_better = seed.agreement > max(TRUSTED, regions.overlap(tracked.mask, part))
        has_drifted = is_better and regions.share(tracked.mask, prompted) < DRIFTED
        self._drifting = self._drifting + 1 if has_drifted else 0
        if self._drifting >= DRIFT_FRAMES:
            self._start(seed)
            return seed.sighting
        is_same = regions.overlap(prompted, tracked.mask) > TRUSTED
        if is_better and is_same and self._since_anchor >= ANCHOR_GAP:
            self._anchors[1:], self._since_anchor = [seed.memory(self._sam)], 0
        return tracked

    def _view(self, scene: Scene, free: np.ndarray) -> View:
        """Where the object was, and what our map shows there now."""
        near = np.zeros_like(free)
        margin = SEARCH_MARGIN if self._hidden else MARGIN
        near[scene.view_of(self._mask, margin).slices(free.shape)] = True
        now = regions.parts_touching(free, self._mask)
        if not now.any():
            now = regions.largest_part(free & near)
        return scene.view_of(self._mask | (now & near))

    def _recalled(self) -> Recalled:
        """Always of one shape, so that SAM is compiled once."""

        def filled(items: list[np.ndarray], ages: list[int], count: int) -> list[np.ndarray]:
            empty = count - len(items)
            return [np.stack(items + items[:1] * empty), np.array(ages + [-1] * empty)]

        anchors, recent = self._anchors, list(self._recent)
        ages = list(range(1, len(recent) + 1))
        maps = [memory.map for memory in anchors + recent[:RECENT]]
        pointers = [memory.pointer for memory in anchors + recent]
        return Recalled(
            *filled(maps, [0] * len(anchors) + ages[:RECENT], 2 + RECENT),  # type: ignore[arg-type]
            *filled(pointers, [len(recent) + 1] * len(anchors) + ages, POINTER_AGES),  # type: ignore[arg-type]
        )
