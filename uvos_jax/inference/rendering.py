"""Turning results into pictures, and those into a folder or a video."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from uvos_jax.inference.segmenter import Result, Segmenter
from uvos_jax.media.footage import Footage, Frame
from uvos_jax.media.pictures import write_png
from uvos_jax.media.results import is_video_path
from uvos_jax.progress import track
from uvos_jax.storage import staged
from uvos_jax.threads import map_ahead

TINT = (255, 40, 90)


def _mask(result: Result) -> np.ndarray:
    return result.mask().view(np.uint8) * np.uint8(255)


def _overlay(result: Result) -> np.ndarray:
    """The frame with the object tinted and outlined."""
    pixels, mask = result.frame.pixels, _mask(result)
    halfway = np.column_stack([np.eye(3), TINT]) / 2
    picture = cv2.copyTo(cv2.transform(pixels, halfway), mask, pixels.copy())
    outlines, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(picture, outlines, -1, TINT, max(min(mask.shape) // 300, 1))


def _cutout(result: Result) -> np.ndarray:
    """The frame with the soft map as straight alpha."""
    picture = cv2.cvtColor(result.frame.pixels, cv2.COLOR_RGB2RGBA)
    picture[..., 3] = result.soft_map()
    return picture


MODES: dict[str, Callable[[Result], np.ndarray]] = {
    "mask": _mask,
    "soft": Result.soft_map,
    "overlay": _overlay,
    "cutout": _cutout,
}


def render(segmenter: Segmenter, footage: Footage, output: Path, mode: str = "mask") -> int:
    """Segment `footage` into a video or a folder of PNGs, and return the number of frames."""
    results = track(segmenter.results(footage), footage.path.name, footage.length, "frames")

    def draw(result: Result) -> Frame:
        return result.frame._replace(pixels=MODES[mode](result))

    with staged(output) as draft:
        if is_video_path(output):
            from uvos_jax.media.video_writer import write_video

            return write_video(draft, map_ahead(draw, results), footage)
        draft.mkdir()
        written = map_ahead(
            lambda r: write_png(draft / f"{r.frame.name}.png", draw(r).pixels), results
        )
        return sum(1 for _ in written)
