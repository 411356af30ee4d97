"""The pieces that composed clips are pasted together from."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from uvos_jax.cues.resample import Size, pixel_grid, resize_picture

REFERENCE_SIDE = 508  # lengths here are pixels of a picture whose area is this squared: 384 x 672

Layers = tuple[np.ndarray, np.ndarray]  # an RGB picture, and its object's bool mask


class Composition(NamedTuple):
    first: np.ndarray  # uint8 RGB
    second: np.ndarray
    mask: np.ndarray  # of the first: 255 on what moves


def unit_of(size: Size) -> float:
    return (size[0] * size[1]) ** 0.5 / REFERENCE_SIDE


def moved(picture: np.ndarray, *steps: np.ndarray) -> np.ndarray:
    """Each pixel takes these steps."""
    source = np.float32(functools.reduce(np.subtract, steps, pixel_grid(*picture.shape[:2])))
    return cv2.remap(picture, source, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)  # type: ignore[call-overload]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def empty_strip(picture: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """The widest strip beside the object, if it is a quarter of the picture's short side."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    strips = picture[:y], picture[y + height :], picture[:, :x], picture[:, x + width :]
    widest = max(strips, key=lambda strip: min(strip.shape[:2]))
    return widest if min(widest.shape[:2]) > min(mask.shape) / 4 else None


def backdrop_from(
    picture: np.ndarray, area: int, size: Size, rng: np.random.Generator
) -> np.ndarray:
    """Part of a picture of `area` pixels, mirrored until it fills the canvas."""
    zoom = np.sqrt(size[0] * size[1] / area) * rng.uniform(0.8, 1.5)
    extent = np.array(picture.shape[1::-1])
    shift = rng.random(2) * (size[::-1] - zoom * extent)
    matrix = np.column_stack([zoom * np.eye(2), shift])
    return cv2.warpAffine(picture, matrix, size[::-1], borderMode=cv2.BORDER_REFLECT).astype("f4")


def cut_out(
    picture: np.ndarray, mask: np.ndarray, length: float, rng: np.random.Generator
) -> np.ndarray:
    """The object at this length, as colours times alpha, and alpha."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    alpha = mask[y : y + height, x : x + width, None].astype(np.float32)
    colours = picture[y : y + height, x : x + width] * np.float32(rng.uniform(0.5, 1.1))
    sprite = np.dstack([colours * alpha, alpha])[:, :: rng.choice([-1, 1])]
    rows, columns = (max(round(side * length / max(width, height)), 2) for side in (height, width))
    return resize_picture(sprite, (rows, columns))


def paste(
    frame: np.ndarray,
    sprite: np.ndarray,
    bend: np.ndarray,
    centre: np.ndarray,
    shadow: tuple[float, float],
) -> np.ndarray:
    """Draw the sprite over its shadow (darkness, slant), and return its alpha in the frame."""
    half = np.array(sprite.shape[1::-1]) / 2
    # All of the drawing lies in this window.
    start = np.maximum(centre - 3 * half.max() - 2, 0).astype(int)
    stop = np.maximum(centre + 3 * half.max() + 2, 1).astype(int)
    window = np.s_[start[1] : stop[1], start[0] : stop[0]]
    region, alpha = frame[window], np.zeros(frame.shape[:2], np.float32)
    if not region.size:
        return alpha

    def place(layers: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        foot = half * (1, 2)
        shift = centre - start + bend @ (foot - half) - matrix @ foot
        return cv2.warpAffine(layers, np.column_stack([matrix, shift]), region.shape[1::-1])

    if shadow[0]:
        flat = place(sprite[..., 3], np.array([[1, shadow[1]], [0, 0.25]]) @ bend)
        region *= 1 - shadow[0] * cv2.GaussianBlur(flat, (0, 0), 1.5)[..., None]
    placed = place(sprite, bend)
    region += placed[..., :3] - placed[..., 3:] * region
    alpha[window] = placed[..., 3]
    return alpha


def filmed_poorly(frames: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Through one poor camera: few pixels, low contrast, noise, JPEG and perhaps no colour."""
    height, width = size = frames[0].shape[:2]
    shrink, contrast = rng.uniform(1, 3), rng.uniform(0.5, 1)
    noise, quality = 4 * rng.random() ** 2, int(rng.integers(40, 96))
    is_grey, level = rng.random() < 0.35, rng.uniform(60, 180)

    def film(frame: np.ndarray) -> np.ndarray:
        small = resize_picture(frame, (round(height / shrink), round(width / shrink)))
        small = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY if is_grey else cv2.COLOR_RGB2BGR)
        small = level + contrast * (small - level) + noise * rng.standard_normal(small.shape, "f4")
        _, jpeg = cv2.imencode(
            ".jpg", small.clip(0, 255).astype(np.uint8), (cv2.IMWRITE_JPEG_QUALITY, quality)
        )
        return resize_picture(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), size)  # type: ignore[arg-type]

    return [film(frame) for frame in frames]
