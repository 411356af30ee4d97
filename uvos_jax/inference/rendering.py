"""Turning results into pictures, and those into a folder or a video."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from uvos_jax.inference.result import Result
from uvos_jax.inference.segmenter import Segmenter
from uvos_jax.media.footage import Footage, Frame
from uvos_jax.media.pictures import write_png
from uvos_jax.media.results import Output, claim_outputs, is_video_path
from uvos_jax.progress import track
from uvos_jax.runtime.threads import map_ahead

TINT = (255, 40, 90)


def visible_mask(result: Result) -> np.ndarray:
    """The mask, without what the input shows as transparent."""
    alpha = result.frame.alpha
    return result.mask() if alpha is None else result.mask() & (alpha >= 128)


def visible_soft_map(result: Result) -> np.ndarray:
    """The soft map, nowhere above the input's alpha."""
    alpha = result.frame.alpha
    return result.soft_map() if alpha is None else np.minimum(result.soft_map(), alpha)


def _mask(result: Result) -> np.ndarray:
    return visible_mask(result).view(np.uint8) * np.uint8(255)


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
    picture[..., 3] = visible_soft_map(result)
    return picture


MODES: dict[str, Callable[[Result], np.ndarray]] = {
    "mask": _mask,
    "soft": visible_soft_map,
    "overlay": _overlay,
    "cutout": _cutout,
}


def render(
    segmenter: Segmenter, footage: Footage, output: Output | Path, mode: str = "mask"
) -> int:
    """Segment `footage` into a video or a folder of PNGs, and return the number of frames."""
    if isinstance(output, Path):
        (output,) = claim_outputs([output], footage.files, overwrite=True)
    is_video = is_video_path(output.path)
    results = track(segmenter.results(footage), footage.path.name, footage.length, "frames")

    def draw(result: Result) -> Frame:
        picture, alpha = MODES[mode](result), result.frame.alpha
        if mode == "overlay" and alpha is not None:
            picture = np.dstack([picture, alpha])
            if is_video:  # as seen on black
                picture = cv2.cvtColor(picture, cv2.COLOR_RGBA2mRGBA)[..., :3]
        return result.frame._replace(pixels=picture)

    with output.staged() as draft:
        if is_video:
            from uvos_jax.media.video_writer import write_video

            return write_video(draft, map_ahead(draw, results), footage)
        draft.mkdir()
        written = map_ahead(
            lambda r: write_png(draft / f"{r.frame.name}.png", draw(r).pixels), results
        )
        return sum(1 for _ in written)
