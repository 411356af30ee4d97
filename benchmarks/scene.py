"""Generated footage whose true alpha and colours are known: a balloon that drifts over hills."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

STRIPES = np.float32([(226, 52, 58), (255, 196, 48), (250, 246, 236), (28, 120, 196)])
WICKER = (128, 84, 44)
HILLS = [  # from far to near: the skyline's height, its waviness, and the colour
    (0.50, 0.060, (150, 172, 204)),
    (0.60, 0.045, (104, 146, 160)),
    (0.71, 0.035, (84, 138, 92)),
    (0.84, 0.030, (112, 156, 62)),
]


class Shot(NamedTuple):
    frame: np.ndarray  # uint8 RGB
    alpha: np.ndarray  # float32, from 0 to 1
    front: np.ndarray  # float32 RGB: the balloon's colours times its alpha


def balloon_flight(count: int, height: int, width: int, seed: int = 0) -> Iterator[Shot]:
    """One loop of its path, under a swaying camera. A second balloon stands still."""
    rng = np.random.default_rng(seed)
    land, flying = _landscape(rng, height, round(1.1 * width)), _balloon(height, STRIPES)
    parked = _placed(_balloon(height, STRIPES[::-1]), land.shape, (0.14, 0.74), 0.2, 0)
    land = parked[..., :3] + (1 - parked[..., 3:]) * land
    for angle in np.linspace(0, 2 * np.pi, count, endpoint=False) + seed:
        left = round(0.03 * width * (1 + np.sin(angle)))
        place = 0.56 + 0.17 * np.cos(angle), 0.46 + 0.13 * np.sin(angle)
        layer = _placed(flying, (height, width), place, 0.6, 5 * np.sin(angle))
        frame = layer[..., :3] + (1 - layer[..., 3:]) * land[:, left : left + width]
        yield Shot(cv2.convertScaleAbs(frame), layer[..., 3], layer[..., :3])


def _noise(
    rng: np.random.Generator, height: int, width: int, cells: int, octaves: int
) -> np.ndarray:
    """Each octave has twice the detail of the last, and is fainter."""
    total = np.zeros((height, width), np.float32)
    for octave in range(octaves):
        grid = rng.normal(0, 0.55**octave, (cells << octave, cells << octave)).astype(np.float32)
        total += cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
    return total


def _landscape(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    down = np.linspace(0, 1, height, dtype=np.float32)[:, None, None]
    picture = np.float32([72, 136, 214]) + down * np.float32([290, 150, 10])
    clouds = (0.5 * _noise(rng, height, width, 6, 6)[..., None] - 0.1).clip(0, 0.9)
    picture = picture + clouds * (252 - picture)
    for nearness, (level, waviness, colour) in enumerate(HILLS, 1):
        skyline = level + waviness * _noise(rng, 1, width, 5, 7 - nearness)[..., None]
        grain = 1 + 0.02 * nearness * _noise(rng, height, width, 24, 4)[..., None]
        paint = np.float32(colour) * grain * (1 - 0.7 * (down - skyline))
        picture += ((down - skyline) * height / 1.5).clip(0, 1) * (paint - picture)
    return picture.clip(0, 255)


def _balloon(size: int, stripes: np.ndarray) -> np.ndarray:
    """Float RGBA in a square, its colours multiplied by its alpha."""
    y, x = (np.mgrid[:size, :size].astype(np.float32) + 0.5) / size
    x -= 0.5
    dome = np.sqrt(np.maximum(0.34**2 - (y - 0.36) ** 2, 0))
    radius = np.where(y < 0.52, dome, 0.3 - 0.533 * (y - 0.52) - 0.95 * (y - 0.52) ** 2)
    across = (x / np.maximum(radius, 1e-6)).clip(-1, 1)
    gore = np.arcsin(across) * 3.5 + 8
    light = (0.62 + 0.36 * np.sqrt(1 - across**2) - 0.14 * across - 0.25 * (y - 0.3)) * (
        0.9 + 0.1 * np.sin(np.pi * (gore % 1))
    )
    is_cloth = (abs(x) < radius) & (y < 0.81)
    is_basket = (abs(x) < 0.07 - 0.1 * (y - 0.86)) & (y > 0.86) & (y < 0.96)
    is_rope = (abs(abs(x) % 0.04 - 0.02) < 0.004) & (abs(x) < 0.07) & (y >= 0.81) & (y <= 0.86)
    cloth = stripes[gore.astype(int) % len(stripes)] * light[..., None]
    wicker = np.float32(WICKER) * (1 + 0.15 * np.sin(350 * x) * np.sin(350 * y) - 3 * x)[..., None]
    alpha = (is_cloth | is_basket | is_rope)[..., None]
    colours = np.where(is_cloth[..., None], cloth, wicker).clip(0, 255)
    return np.dstack([colours * alpha, alpha]).astype(np.float32)


def _placed(
    sprite: np.ndarray, shape: tuple[int, ...], place: tuple[float, float], size: float, tilt: float
) -> np.ndarray:
    """`place` and `size` are fractions of the frame. A lens softens it by a pixel or two."""
    centre = len(sprite) / 2
    matrix = cv2.getRotationMatrix2D((centre, centre), tilt, size)
    matrix[:, 2] += np.multiply(place, shape[1::-1]) - centre
    return cv2.warpAffine(cv2.GaussianBlur(sprite, (0, 0), 1 / size), matrix, shape[1::-1])
