"""Make the README's animation: generated footage, segmented by the included `motion` weights.

python -m benchmarks.example docs/example.webp
"""

import sys

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import uvos_jax
from benchmarks.scene import balloon_flight
from uvos_jax.inference.rendering import on_background, overlay
from uvos_jax.media.backgrounds import Background

FRAMES, MILLISECONDS = 40, 80
WIDTH, HEIGHT, GAP, CAPTION = 288, 216, 6, 26  # of a panel
INK, PAPER = "#f0f3f6", "#161b22"


def side_by_side(panels: dict[str, np.ndarray]) -> Image.Image:
    sheet = Image.new("RGB", (len(panels) * (WIDTH + GAP) + GAP, GAP + HEIGHT + CAPTION), PAPER)
    for index, (caption, pixels) in enumerate(panels.items()):
        left = GAP + index * (WIDTH + GAP)
        small = cv2.resize(pixels, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
        sheet.paste(Image.fromarray(small), (left, GAP))
        middle = left + WIDTH / 2, GAP + HEIGHT + CAPTION / 2
        ImageDraw.Draw(sheet).text(middle, caption, INK, ImageFont.load_default(14), "mm")
    return sheet


def main(path: str) -> None:
    frames = [shot.frame for shot in balloon_flight(FRAMES, 3 * HEIGHT, 3 * WIDTH)]
    white = Background("white")
    first, *rest = (
        side_by_side(
            {
                "Generated footage": result.pixels,
                "--mode overlay": overlay(result),
                "--background white": on_background(result, white),
            }
        )
        for result in uvos_jax.segment_objects(uvos_jax.load("motion"), frames)
    )
    first.save(path, save_all=True, append_images=rest, duration=MILLISECONDS, quality=60, method=6)


if __name__ == "__main__":
    main(sys.argv[1])
