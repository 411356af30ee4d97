"""How near a cutout's edge is to the truth, on generated 1080p footage.

python -m benchmarks.edges
"""

from itertools import islice

import cv2
import numpy as np

import uvos_jax
from benchmarks.scene import Shot, balloon_flight

CLIPS, FRAMES = range(3, 6), 6  # seeds
NEAR = 8  # pixels from the true outline


def errors(cutout: np.ndarray, truth: Shot) -> tuple[float, float]:
    """Near the outline, in levels of 255: the mean error of alpha, and of the colour on black."""
    solid = (truth.alpha > 0.5).view(np.uint8)
    near = cv2.morphologyEx(solid, cv2.MORPH_GRADIENT, np.ones((2 * NEAR + 1,) * 2, np.uint8)) > 0
    colours, alpha = np.split(cutout[near].astype(np.float32), [3], axis=1)
    return (
        float(np.abs(alpha[:, 0] - 255 * truth.alpha[near]).mean()),
        float(np.abs(colours * alpha / 255 - truth.front[near]).mean()),
    )


def main() -> None:
    segmenter, scores = uvos_jax.load("motion"), []
    for seed in CLIPS:
        shots = list(islice(balloon_flight(60, 1080, 1920, seed), FRAMES))
        results = uvos_jax.segment_objects(segmenter, [shot.frame for shot in shots])
        for result, shot in zip(results, shots, strict=True):
            plain = np.dstack([result.pixels, result.soft])
            scores.append([errors(plain, shot), errors(result.cutout(), shot)])
    for name, (alpha, colour) in zip(("soft map", "cutout"), np.mean(scores, 0), strict=True):
        print(f"{name:8}  alpha {alpha:5.1f}  colour {colour:5.1f}")


if __name__ == "__main__":
    main()
