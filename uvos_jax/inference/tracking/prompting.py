"""Asking SAM for the object that a part of our map points to."""

import cv2
import numpy as np

from uvos_jax.inference.tracking.sam import Sam
from uvos_jax.models.sam2 import Features, Point

POINTS = 5
MAX_LOGIT = 6.0  # so that one confident answer cannot outvote the other two


def outline(sam: Sam, features: Features, logits: np.ndarray) -> np.ndarray:
    """The mean answer to three prompts: a box, with points, and with `logits` themselves.

    `logits` are our network's for the one part, at the size of SAM's.
    """
    x, y, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
    places = np.array([(x, y), (x + width, y + height), *_core_points(logits > 0)], np.float32)
    places /= len(logits)
    kinds = np.array([Point.TOP_LEFT, Point.BOTTOM_RIGHT, *[Point.INSIDE] * POINTS])
    prompts = (places[:2], kinds[:2], None), (places, kinds, None), (places, kinds, logits)
    answers = [sam.prompt(features, *prompt).logits[0] for prompt in prompts]
    return np.clip(answers, -MAX_LOGIT, MAX_LOGIT).mean(0)


def _core_points(mask: np.ndarray) -> list[tuple[float, float]]:
    """Points (x, y) that lie deep in the mask and far from each other."""
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    rows, columns = np.indices(mask.shape)
    distance = np.full(mask.shape, float(len(mask)))
    points = []
    for _ in range(POINTS):
        row, column = np.unravel_index((depth * distance).argmax(), mask.shape)
        points.append((column + 0.5, row + 0.5))
        distance = np.minimum(distance, np.hypot(rows - row, columns - column))
    return points  # type: ignore[return-value]
