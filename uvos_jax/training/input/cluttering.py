"""Cluttered clips: one clear subject, among much else that moves and is background.

Plain composed clips teach that whatever moves is a subject. These show the exceptions: a crowd that
stirs, passers-by far behind, and scenery such as poles and rocks that is near a moving camera.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from uvos_jax.cues.resample import Size, pixel_grid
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

VERSION = 1  # as in `composing`
SUBJECT_LENGTHS, SPEEDS = (70, 380), (3, 20)
NO_SHADOW = 0.0, 0.0


def compose_cluttered(parts: Sequence[Layers], size: Size, rng: np.random.Generator) -> Composition:
    """The first part is the scene, and the last one's object is the subject."""
    unit, extent = unit_of(size), np.array(size[::-1])
    length, speed = (unit * log_uniform(rng, *span) for span in (SUBJECT_LENGTHS, SPEEDS))
    objects = [layers for layers in parts[1:] if layers[1].any()]
    picture, mask = parts[0]
    strip = empty_strip(picture, mask)
    empty = backdrop_from(picture if strip is None else strip, mask.size, size, rng)
    first = backdrop_from(picture, mask.size, size, rng) if rng.random() < 0.4 else empty.copy()
    pan = _step(unit * log_uniform(rng, 0.5, 12) * (rng.random() < 0.7), rng)
    nearness = (
        1 + rng.uniform(0, 1.5) * np.linspace(0, 1, size[0])[:, None, None] ** 2
    )  # the ground
    frames, truth = [first, moved(first, nearness * pan)], np.zeros(size, np.float32)

    def add(sprite: np.ndarray, centre: np.ndarray, step: np.ndarray, label: int = 0) -> None:
        sway = min(np.hypot(*step) / max(sprite.shape[:2]), 0.08)
        alpha = paste(frames[0], sprite, np.eye(2), centre, NO_SHADOW)
        ground = pan * nearness[np.clip(int(centre[1]), 0, size[0] - 1), 0]
        paste(
            frames[1],
            sprite,
            np.eye(2) + rng.normal(0, sway, (2, 2)),
            centre + ground + step,
            NO_SHADOW,
        )
        truth[:] += alpha * (label - truth)

    def add_scenery(count: int) -> None:
        for _ in range(count):
            sprite, centre = _scenery(empty, rng)
            parallax = pan * rng.uniform(0.5, 2.5)
            add(sprite, centre, parallax + _step(speed * rng.random() * (rng.random() < 0.3), rng))

    add_scenery(rng.choice(4, p=(0.35, 0.3, 0.2, 0.15)))
    crowd, is_far = rng.choice([0, 3, 7, 14]), rng.random() < 0.25 and length > 180 * unit
    for index in range(crowd * (len(objects) > 1)):
        scale, pace = ((0.12, 0.28), 0.7) if is_far else ((0.5, 1.3), 0.3)
        sprite = cut_out(*objects[index % (len(objects) - 1)], length * rng.uniform(*scale), rng)
        centre = rng.uniform((0, 0.25), (1, 0.8)) * extent
        add(sprite, centre, _step(speed * pace * rng.random() ** 2, rng))
    if objects:
        centre = rng.uniform(0.3, 0.7, 2) * extent
        add(cut_out(*objects[-1], length, rng), centre, _step(speed, rng), label=1)
    add_scenery(rng.choice(3, p=(0.6, 0.3, 0.1)))

    if rng.random() < 0.25:
        frames = filmed_poorly(frames, rng)
    first, second = (frame.clip(0, 255).astype(np.uint8) for frame in frames)
    return Composition(first, second, np.round(255 * truth).astype(np.uint8))


def _step(length: float, rng: np.random.Generator) -> np.ndarray:
    heading = rng.uniform(0, 2 * np.pi)
    return length * np.array([np.cos(heading), np.sin(heading)])


def _scenery(texture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A sprite of a pole, or of a ragged heap, and its centre. Large heaps lie at the edge."""
    height, width = size = texture.shape[:2]
    x, y = np.moveaxis(pixel_grid(*size) - (width / 2, height / 2), -1, 0) / height
    centre = rng.random(2)
    if rng.random() < 0.35:
        mask = np.abs(x + rng.normal(0, 0.15) * y) < log_uniform(rng, 0.006, 0.06)
        length, centre[1] = 1.3 * height, 0.5
    else:
        noises = (cv2.resize(rng.normal(0, 1, (n, 2 * n)), size[::-1]) / n for n in (6, 16, 40))
        mask = np.hypot(x * rng.uniform(0.5, 1.2), y) + 0.6 * sum(noises) < 0.35
        length = height * log_uniform(rng, 0.1, 1.2)
        if length > 0.4 * height:
            centre[rng.choice(2, p=(0.3, 0.7))] = rng.choice([0.05, 0.95], p=(0.25, 0.75))
    mask[height // 2, width // 2] = True
    return cut_out(texture * rng.uniform(0.9, 1.6), mask, length, rng), centre * size[::-1]
