"""A frame's final logits: SAM's edges, with what only our map shows."""

import cv2
import numpy as np

from uvos_jax.cues.resample import Size
from uvos_jax.inference.tracking import regions
from uvos_jax.inference.tracking.scene import Scene, Sighting
from uvos_jax.inference.tracking.view import OUTSIDE

REST = 255  # the id of all that our map is sure of and no track holds
SURE = 3.0  # a logit
WEIGHT_FOR, WEIGHT_AGAINST = 0.5, 0.2  # of our logits above and below 0; SAM's have 1
MOST_PIXELS = 1920 * 1080

# As shares of the frame's side:
THIN = 0.012  # the radius of what SAM tends to drop, such as ropes and sticks
NEAR = 0.05  # how far from an object they may start


def merge(scene: Scene) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The logits of all objects, and of each by its id, at up to the frame's own size."""
    height, width = scene.pixels.shape[:2]
    scale = min((MOST_PIXELS / (height * width)) ** 0.5, 1)
    size = max(round(scale * height), 1), max(round(scale * width), 1)

    taken, objects = scene.taken(), {}
    apart = scene.found & ~regions.parts_touching(scene.found, taken | scene.refuted)
    thin = _thin_parts(scene, taken)
    for number, sighting in sorted(scene.sightings.items()):
        own = regions.parts_touching(thin, regions.grown(sighting.mask, NEAR))
        thin, apart = thin & ~own, apart & ~own
        objects[number] = _one_object(scene, sighting, own, size)
    if (rest := _sure_parts(scene, apart)).any():
        objects[REST] = _only(scene, rest, size)
    logits = np.full(size, OUTSIDE, np.float32)
    for own in objects.values():
        np.maximum(logits, own, out=logits)
    return logits, objects


def _thin_parts(scene: Scene, taken: np.ndarray) -> np.ndarray:
    """Those of our map, but for the rims of objects and of ghosts."""
    thick = regions.thick(scene.found, THIN)
    thin = regions.parts_touching(
        scene.found & ~regions.grown(thick, 0), ~regions.grown(taken, THIN)
    )
    ghosts = regions.grown(regions.thick(thick & ~taken, THIN), THIN / 3) | scene.refuted
    return thin & ~regions.parts_touching(thin, ghosts)


def _sure_parts(scene: Scene, mask: np.ndarray) -> np.ndarray:
    """Those that our map is sure of somewhere, or on average if a tracked object dwarfs them."""
    mask = regions.parts_touching(mask, scene.logits > SURE)
    labels = regions.labels(mask)
    areas = np.bincount(labels[mask], minlength=1)
    sums = np.bincount(labels[mask], scene.logits[mask], minlength=1)
    return (sums > areas * SURE * scene.dwarfs(areas))[labels]


def _one_object(scene: Scene, sighting: Sighting, thin: np.ndarray, size: Size) -> np.ndarray:
    logits = sighting.view.paste(sighting.logits, size)
    if sighting.is_backed:  # otherwise our map has lost the object, and must not erode it
        ours = scene.logits_of(regions.parts_touching(scene.found, sighting.mask))
        ours = WEIGHT_FOR * ours.clip(0, -OUTSIDE) + WEIGHT_AGAINST * ours.clip(OUTSIDE, 0)
        logits += cv2.resize(ours, size[::-1])
    return np.maximum(logits, _only(scene, thin, size)) if thin.any() else logits


def _only(scene: Scene, part: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(scene.logits_of(part), size[::-1])
