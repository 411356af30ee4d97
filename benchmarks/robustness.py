"""How far the included weights' masks change when a clip is turned, cropped, scaled or held.

    python -m benchmarks.robustness

It takes four frames from the middle of every fourth sequence of DAVIS 2016 val, under $UVOS_DATA.
"""

from collections.abc import Callable

import cv2
import numpy as np

import uvos_jax
from uvos_jax.cli.process import tune_process
from uvos_jax.datasets import open_dataset
from uvos_jax.media.pictures import read_frame
from uvos_jax.metrics import region_similarity

Change = Callable[[np.ndarray], np.ndarray]


def scaled(width: int, height: int) -> Change:
    return lambda x: cv2.resize(x, (width, height), interpolation=cv2.INTER_AREA)


CHANGES: dict[str, Change] = {
    "scaled to 4K": scaled(3840, 2160),
    "scaled to 160 x 90": scaled(160, 90),
    "cropped to a square": lambda x: x[:, 187:667],
    "cropped to portrait": lambda x: x[:, 292:562],
    "turned on its side": np.rot90,
}
# Which of the four frames is shown when. Each showing gets its own sensor noise.
TIMINGS = {
    "each frame three times": [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3],
    "frozen at the start": [0] * 20 + [1, 2, 3],
    "frozen at the end": [0, 1, 2] + [3] * 20,
}


def main() -> None:
    tune_process()
    segmenter, rng = uvos_jax.load("motion", per_frame=True), np.random.default_rng(0)
    scores: dict[str, list[float]] = {name: [] for name in [*CHANGES, *TIMINGS]}
    for clip in open_dataset("davis16").clips[::4]:
        middle = list(clip.frames.values())[len(clip.frames) // 2 :][:4]
        frames = [read_frame(path) for path in middle]
        masks = [mask.astype(np.uint8) for mask in uvos_jax.segment(segmenter, frames)]
        for name, change in CHANGES.items():
            changed = uvos_jax.segment(segmenter, map(change, frames))
            scores[name] += map(region_similarity, changed, map(change, masks), strict=True)
        for name, order in TIMINGS.items():
            noisy = (frames[t] + rng.normal(0, 2, frames[t].shape) for t in order)
            held = uvos_jax.segment(segmenter, (x.clip(0, 255).astype(np.uint8) for x in noisy))
            scores[name] += map(region_similarity, held, (masks[t] for t in order), strict=True)
    for name, values in scores.items():
        print(f"{name:24} J {100 * np.mean(values):.1f}")


if __name__ == "__main__":
    main()
