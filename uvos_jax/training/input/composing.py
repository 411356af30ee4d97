"""Composed clips: two frames of cut-out objects that move over an empty scene, filmed poorly.

Data sets show one large, sharp and colourful subject. These show small, slow and grey ones, beside
bystanders that look just as striking and are background because they hardly move.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from uvos_jax.cues.resample import Size, pixel_grid, resize_picture

VERSION = 1  # part of the key of cached views: raise it when a composition changes
MAX_OBJECTS = 7
REFERENCE_SIDE = 508  # lengths here are pixels of a picture whose area is this squared: 384 x 672
OBJECT_LENGTHS, SPEEDS = (36, 300), (0.6, 10)
CLEAR_SPEED = 2.0  # the least at which the flow is sure to tell a subject from a bystander

Layers = tuple[np.ndarray, np.ndarray]  # an RGB picture, and its object's bool mask


class Composition(NamedTuple):
    first: np.ndarray  # uint8 RGB
    second: np.ndarray
    mask: np.ndarray  # of the first: 255 on what moves


def object_count(rng: np.random.Generator) -> int:
    """Subjects and bystanders together."""
    return int(rng.choice(MAX_OBJECTS, p=(0.2, 0.27, 0.2, 0.13, 0.1, 0.06, 0.04))) + 1


def compose(parts: Sequence[Layers], size: Size, rng: np.random.Generator) -> Composition:
    """The first part with room beside its object is the scene. All others give their objects."""
    unit = (size[0] * size[1]) ** 0.5 / REFERENCE_SIDE
    strips = [_empty_strip(*layers) for layers in parts]
    at = next((at for at, strip in enumerate(strips) if strip is not None), 0)
    objects = [layers for layers in (*parts[:at], *parts[at + 1 :]) if layers[1].any()]
    scene = strips[at] if rng.random() > 0.05 else None  # or else its object is a bystander
    bystanders = rng.choice([0.0, 0.5, 1.0], p=(0.35, 0.4, 0.25))
    is_subject = [at == 0 or rng.random() >= bystanders for at in range(len(objects))]
    is_contested = scene is None or not all(is_subject)
    speed = unit * _log_uniform(rng, CLEAR_SPEED if is_contested else SPEEDS[0], SPEEDS[1])
    length = unit * _log_uniform(rng, *OBJECT_LENGTHS) / max(len(objects), 1) ** 0.15
    shadow = rng.uniform(0.2, 0.55) * (rng.random() < 0.35), rng.uniform(-1.2, 1.2)

    backdrop = _backdrop(parts[at][0] if scene is None else scene, parts[at][1].size, size, rng)
    camera = unit * _camera_motion(size, rng)
    ripple = _ripple(size, 0.25 * speed if is_contested else 2.5 * unit, rng)
    source = (pixel_grid(*size) - camera - ripple).astype(np.float32)
    frames = [
        backdrop,
        cv2.remap(backdrop, source, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT),
    ]  # type: ignore[call-overload]
    truth = np.zeros(size, np.float32)

    for index in reversed(range(len(objects))):  # the first goes on top
        sprite = _sprite(*objects[index], length * _log_uniform(rng, 0.65, 1.4), rng)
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
        alpha = _paste(frames[0], sprite, np.eye(2), centre, shadow)
        _paste(frames[1], sprite, bend, centre + step, shadow)
        truth += alpha * (is_subject[index] - truth)
    first, second = _filmed(frames, rng)
    return Composition(first, second, np.round(255 * truth).astype(np.uint8))


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _empty_strip(picture: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """The widest strip beside the object, if it is a quarter of the picture's short side."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    strips = picture[:y], picture[y + height :], picture[:, :x], picture[:, x + width :]
    widest = max(strips, key=lambda strip: min(strip.shape[:2]))
    return widest if min(widest.shape[:2]) > min(mask.shape) / 4 else None


def _backdrop(picture: np.ndarray, area: int, size: Size, rng: np.random.Generator) -> np.ndarray:
    """Part of a picture of `area` pixels, mirrored until it fills the canvas."""
    zoom = np.sqrt(size[0] * size[1] / area) * rng.uniform(0.8, 1.5)
    extent = np.array(picture.shape[1::-1])
    shift = rng.random(2) * (size[::-1] - zoom * extent)
    matrix = np.column_stack([zoom * np.eye(2), shift])
    return cv2.warpAffine(picture, matrix, size[::-1], borderMode=cv2.BORDER_REFLECT).astype("f4")


def _camera_motion(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Each pixel's step. Half of the cameras are fixed."""
    strength = _log_uniform(rng, 0.2, 6) * (rng.random() < 0.5)
    corners = strength * (rng.normal(0, 1, 2) + rng.normal(0, 0.3, (2, 2, 2)))
    return cv2.resize(corners.astype(np.float32), size[::-1])


def _ripple(size: Size, most: float, rng: np.random.Generator) -> np.ndarray:
    """Steps that differ from place to place, as those of water and leaves do."""
    strength = most * _log_uniform(rng, 0.1, 1) * (rng.random() < 0.35)
    knots = rng.normal(0, strength, (rng.integers(10, 40), rng.integers(8, 30), 2))
    knots[: rng.integers(len(knots) // 2)] = 0
    return cv2.resize(knots.astype(np.float32), size[::-1], interpolation=cv2.INTER_CUBIC)


def _sprite(
    picture: np.ndarray, mask: np.ndarray, length: float, rng: np.random.Generator
) -> np.ndarray:
    """The object at this length, as colours times alpha, and alpha."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    alpha = mask[y : y + height, x : x + width, None].astype(np.float32)
    colours = picture[y : y + height, x : x + width] * np.float32(rng.uniform(0.5, 1.1))
    sprite = np.dstack([colours * alpha, alpha])[:, :: rng.choice([-1, 1])]
    rows, columns = (max(round(side * length / max(width, height)), 2) for side in (height, width))
    return resize_picture(sprite, (rows, columns))


def _paste(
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


def _filmed(frames: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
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
