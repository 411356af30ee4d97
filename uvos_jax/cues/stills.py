"""A second frame for a still picture, so that it has flow to learn from."""

import cv2
import numpy as np

from uvos_jax.cues.resample import pixel_grid

VERSION = 1  # part of the cache key: raise it when `second_frame` changes


def second_frame(picture: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Warp the object and the background apart. `mask` is uint8, 255 on the object."""
    height, width = mask.shape
    extent = np.array([width, height], np.float32)
    grid = pixel_grid(height, width)

    def warp(layer: np.ndarray, strength: float) -> np.ndarray:
        """A random affine map plus a smooth wobble, of about `strength` times the size."""
        affine = (grid / extent - 0.5) @ rng.normal(0, strength, (2, 2)) + rng.normal(
            0, strength, 2
        )
        knots = rng.normal(0, strength / 3, (4, 6, 2))
        wobble = cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)
        source = (grid + (affine + wobble) * extent).astype(np.float32)
        return cv2.remap(
            layer, source[..., 0], source[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )

    # Fill the object's place with a blur of what surrounds it.
    outside = (cv2.dilate(mask, np.ones((5, 5), np.uint8)) == 0).astype(np.float32)[..., None]
    coarse = cv2.resize(
        np.dstack([picture * outside, outside]), (32, 18), interpolation=cv2.INTER_AREA
    )
    blurred = cv2.GaussianBlur(coarse, (0, 0), 3)
    filling = cv2.resize(blurred[..., :3] / (blurred[..., 3:] + 1e-6), (width, height))
    background = warp(np.where(outside > 0, picture, filling), rng.uniform(0.002, 0.015))

    moved = warp(np.dstack([picture, mask]), rng.uniform(0.008, 0.025))
    alpha = moved[..., 3:] / np.float32(255)
    return np.round(alpha * moved[..., :3] + (1 - alpha) * background).clip(0, 255).astype(np.uint8)
