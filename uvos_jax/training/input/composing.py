"""Composed clips: two frames of cut-out objects that move over an empty scene, filmed poorly.

Data sets show one large, sharp and colourful subject. These show small, slow and grey ones, beside
bystanders that look just as striking and are background because they hardly move.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from uvos_jax.cues.resample import Size
from uvos_jax.training.input.collage import (
    Composition,
    Layers,
    backdrop_from,
    cut_out,
    empty_strip,
    filmed_poorly,
    log_uniform,
    moved,
    paste,
    unit_of,
)

VERSION = 1  # part of the key of cached views: raise it when a composition changes
MAX_OBJECTS = 7
OBJECT_LENGTHS, SPEEDS = (36, 300), (0.6, 10)
CLEAR_SPEED = 2.0  # the least at which the flow is sure to tell a subject from a bystander


def object_count(rng: np.random.Generator) -> int:
    """Subjects and bystanders together."""
    return int(rng.choice(MAX_OBJECTS, p=(0.2, 0.27, 0.2, 0.13, 0.1, 0.06, 0.04))) + 1


def compose(parts: Sequence[Layers], size: Size, rng: np.random.Generator) -> Composition:
    """The first part with room beside its object is the scene. All others give their objects."""
    unit = unit_of(size)
    strips = [empty_strip(*layers) for layers in parts]
    at = next((at for at, strip in enumerate(strips) if strip is not None), 0)
    objects = [layers for layers in (*parts[:at], *parts[at + 1 :]) if layers[1].any()]
    scene = strips[at] if rng.random() > 0.05 else None  # or else its object is a bystander
    bystanders = rng.choice([0.0, 0.5, 1.0], p=(0.35, 0.4, 0.25))
    is_subject = [at == 0 or rng.random() >= bystanders for at in range(len(objects))]
    is_contested = scene is None or not all(is_subject)
    speed = unit * log_uniform(rng, CLEAR_SPEED if is_contested else SPEEDS[0], SPEEDS[1])
    length = unit * log_uniform(rng, *OBJECT_LENGTHS) / max(len(objects), 1) ** 0.15
    shadow = rng.uniform(0.2, 0.55) * (rng.random() < 0.35), rng.uniform(-1.2, 1.2)

    backdrop = backdrop_from(parts[at][0] if scene is None else scene, parts[at][1].size, size, rng)
    camera = unit * _camera_motion(size, rng)
    ripple = _ripple(size, 0.25 * speed if is_contested else 2.5 * unit, rng)
    frames = [backdrop, moved(backdrop, camera, ripple)]
    truth = np.zeros(size, np.float32)

    for index in reversed(range(len(objects))):  # the first goes on top
        sprite = cut_out(*objects[index], length * log_uniform(rng, 0.65, 1.4), rng)
        if is_subject[index]:
            pace = speed * rng.uniform(0.65, 1.35)
        else:  # still, or much slower
            pace = speed * rng.uniform(0, 0.25) * (rng.random() < 0.5)
        centre = rng.uniform(0.06, 0.94, 2) * size[::-1]
        heading = rng.uniform(0, 2 * np.pi)
        step = camera[int(centre[1]), int(centre[0])] + pace * np.array(
            [np.cos(heading), np.sin(heading)]
        )
        reach = max(sprite.shape[:2])
        bend = np.eye(2) + rng.normal(0, min(0.6 * pace / reach, 0.06), (2, 2))
        alpha = paste(frames[0], sprite, np.eye(2), centre, shadow)
        paste(frames[1], sprite, bend, centre + step, shadow)
        truth += alpha * (is_subject[index] - truth)
    first, second = filmed_poorly(frames, rng)
    return Composition(first, second, np.round(255 * truth).astype(np.uint8))


def _camera_motion(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Each pixel's step. Half of the cameras are fixed."""
    strength = log_uniform(rng, 0.2, 6) * (rng.random() < 0.5)
    corners = strength * (rng.normal(0, 1, 2) + rng.normal(0, 0.3, (2, 2, 2)))
    return cv2.resize(corners.astype(np.float32), size[::-1])


def _ripple(size: Size, most: float, rng: np.random.Generator) -> np.ndarray:
    """Steps that differ from place to place, as those of water and leaves do."""
    strength = most * log_uniform(rng, 0.1, 1) * (rng.random() < 0.35)
    knots = rng.normal(0, strength, (rng.integers(10, 40), rng.integers(8, 30), 2))
    knots[: rng.integers(len(knots) // 2)] = 0
    return cv2.resize(knots.astype(np.float32), size[::-1], interpolation=cv2.INTER_CUBIC)
