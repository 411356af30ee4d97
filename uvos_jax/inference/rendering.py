"""Turning a frame's result into a picture."""

import colorsys
from collections.abc import Callable

import cv2
import numpy as np

from uvos_jax.inference.matting import find_edge
from uvos_jax.inference.objects import box_of
from uvos_jax.inference.segmentation import Segmentation
from uvos_jax.media.backgrounds import Background

_IDS = np.arange(256)
# DAVIS's colours. An id's bits are dealt out to red, green and blue, from the highest bit down.
PALETTE = np.uint8(
    [sum((_IDS >> 3 * n + c & 1) << 7 - n for n in range(3)) for c in range(3)]
).T.copy()


def tint_of(number: int) -> tuple[int, ...]:
    """Hues a golden angle apart, so that the first few ids differ most."""
    hue = (0.9613 + 0.618034 * (number - 1)) % 1
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(hue, 215 / 255, 1))


def overlay(found: Segmentation) -> np.ndarray:
    """The frame with each tracked object tinted and outlined. Untracked parts share one colour."""
    picture, tracks = found.pixels.copy(), found.result.objects
    for number in [1] if tracks is None else sorted(tracks):
        own, tint = found.mask if tracks is None else found.ids == number, tint_of(number)
        if own[box := box_of(own)].size:
            halfway = cv2.transform(found.pixels[box], np.column_stack([np.eye(3), tint]) / 2)
            cv2.copyTo(halfway, own[box].view(np.uint8), picture[box])
            outlines, _ = cv2.findContours(
                own.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
            )
            cv2.drawContours(picture, outlines, -1, tint, max(min(own.shape) // 300, 1))
    return picture


def on_background(found: Segmentation, background: Background) -> np.ndarray:
    """The cutout over a new background, as RGB."""
    picture = background.behind(found.pixels, found.mask)
    if found.result.frame.alpha is not None:
        cutout = found.cutout()
        alpha = cutout[..., 3] / np.float32(255)
        return cv2.blendLinear(cutout[..., :3], picture, alpha, 1 - alpha)
    # The same, for an opaque frame, with arithmetic only along the outline.
    edge = find_edge(found.pixels, found.mask)
    behind = picture.reshape(-1, 3).take(edge.places, 0).T.astype(np.float32, order="C")
    if found.mask[box := box_of(found.mask)].size:
        cv2.copyTo(found.pixels[box], found.mask[box].view(np.uint8), picture[box])
    mixed = (behind + edge.alpha * (edge.colours - behind) + 0.5).astype(np.uint8)
    for channel, levels in enumerate(mixed):
        picture.put(3 * edge.places + channel, levels)
    return picture


MODES: dict[str, Callable[[Segmentation], np.ndarray]] = {
    "mask": lambda found: found.mask.view(np.uint8) * np.uint8(255),
    "soft": lambda found: found.soft,
    "objects": lambda found: found.ids,
    "overlay": overlay,
    "cutout": Segmentation.cutout,
}


def draw(found: Segmentation, mode: str, background: Background | None, as_png: bool) -> np.ndarray:
    """Only a PNG holds indices into `PALETTE`, or the input's alpha beside an overlay."""
    if background:
        return on_background(found, background)
    picture, alpha = MODES[mode](found), found.result.frame.alpha
    if mode == "objects" and not as_png:
        return cv2.applyColorMap(picture, PALETTE[:, None])
    if mode == "overlay" and alpha is not None:
        picture = np.dstack([picture, alpha])
        return picture if as_png else cv2.cvtColor(picture, cv2.COLOR_RGBA2mRGBA)[..., :3]
    return picture
