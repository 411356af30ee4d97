"""Whether tracking keeps a subject that stops for 100 frames while the background moves.

    python -m benchmarks.pause [--weights mixed]

The footage is generated. It prints the lowest J of any frame, without and with tracking.
"""

import argparse
from collections.abc import Iterator

import cv2
import numpy as np

import uvos_jax
from uvos_jax.cli.process import tune_process
from uvos_jax.cues.resample import pixel_grid
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.metrics import region_similarity

SIZE = 252, 448
BEFORE, PAUSE, AFTER = 20, 100, 10  # frames
SCENES = ("the camera pans", "the background ripples")


def paused_clip(scene: str, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Frames and their masks. The background has still blobs that look like the subject."""
    moving = list(generate_clip(seed, BEFORE + AFTER, *SIZE))
    background, _, _ = next(generate_clip(seed + 1, 1, *SIZE))
    grid = pixel_grid(*SIZE)

    def moved(picture: np.ndarray, offset: np.ndarray, border: int) -> np.ndarray:
        return cv2.remap(picture, grid + np.float32(offset), None, cv2.INTER_LINEAR, None, border)

    for time in range(BEFORE + PAUSE + AFTER):
        subject, mask, _ = moving[time if time < BEFORE else max(BEFORE, time - PAUSE)]
        if scene == "the camera pans":
            pan, ripple = 20 * np.array([np.cos(time / 10), np.sin(time / 10)]), np.zeros(2)
        else:
            pan, ripple = np.zeros(2), 4 * np.sin(grid[..., ::-1] / 20 + time / 2)
        behind = moved(background, ripple, cv2.BORDER_REFLECT)
        frame = np.where(mask[..., None], subject, behind)
        yield moved(frame, pan, cv2.BORDER_REPLICATE), moved(mask, pan, cv2.BORDER_CONSTANT) > 127


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="motion")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    tune_process()
    for scene in SCENES:
        frames, masks = zip(*paused_clip(scene, args.seed), strict=True)
        for track in False, True:
            found = uvos_jax.segment(uvos_jax.load(args.weights, track=track), frames)
            scores = list(map(region_similarity, found, masks, strict=True))
            name = f"{scene}, {'tracked' if track else 'not tracked'}"
            print(f"{name:36} lowest J {min(scores):.2f}, mean {np.mean(scores):.2f}", flush=True)


if __name__ == "__main__":
    main()
