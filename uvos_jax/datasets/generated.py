"""Generated clips: a textured blob that moves over a panning background, past still decoys."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from uvos_jax.media.pictures import encode_png
from uvos_jax.storage import staged

CLIPS = {"train": range(48), "val": range(100, 106)}  # seeds


def generate_clip(
    seed: int, length: int = 12, height: int = 192, width: int = 320
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield uint8 (frame, 0/255 mask, inverse depth). Only motion tells the object from a decoy."""
    rng = np.random.default_rng(seed)
    size = np.array([width, height])

    def texture() -> np.ndarray:
        paint = np.zeros((height, width, 3)) + rng.uniform(50, 205, 3)
        for cells, contrast in (4, 22), (16, 16), (48, 12):
            noise = rng.normal(0, contrast, (cells, cells * width // height + 1, 3))
            paint += cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
        return paint.clip(0, 255).astype(np.uint8)

    def blob(centre: np.ndarray) -> np.ndarray:
        angle = np.linspace(0, 2 * np.pi, 90)
        ripple = sum(
            rng.uniform(0, 0.18) * np.cos(n * angle + rng.uniform(0, 7)) for n in (2, 3, 5)
        )
        radius = rng.uniform(0.14, 0.26) * min(size) * (1 + ripple)
        outline = centre + (radius * np.stack([np.cos(angle), np.sin(angle)])).T
        return cv2.fillPoly(np.zeros((height, width), np.uint8), [outline.astype(np.int32)], (255,))

    def moved(picture: np.ndarray, offset: np.ndarray, degrees: float, border: int) -> np.ndarray:
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
        matrix[:, 2] += offset
        return cv2.warpAffine(picture, matrix, (width, height), borderMode=border)

    background = np.where(blob(rng.uniform(0, 1, 2) * size)[..., None], texture(), texture())
    paint, shape = texture(), blob(size / 2)
    pan, spin = rng.normal(0, 0.003 * width, 2), rng.normal(0, 1.5)
    phase, pace = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1]) * rng.uniform(0.09, 0.15)
    ground = np.linspace(0, 140, height, dtype=np.uint8)[:, None]
    for t in range(length):
        offset = 0.24 * size * (np.cos(phase + pace * t), np.sin(phase + pace * t))
        covered = moved(shape, offset, spin * t, cv2.BORDER_CONSTANT) >= 128
        frame = np.where(
            covered[..., None],
            moved(paint, offset, spin * t, cv2.BORDER_REFLECT),
            moved(background, pan * 40 * np.sin(t / 40), 0, cv2.BORDER_REFLECT),
        )
        yield frame, covered * np.uint8(255), np.where(covered, np.uint8(220), ground)


def ensure_generated(root: Path) -> Path:
    """Write the clips to `root` in the `folders` layout, unless it exists."""
    if not root.exists():
        with staged(root) as draft:
            for split, seeds in CLIPS.items():
                for seed in seeds:
                    for t, pictures in enumerate(generate_clip(seed)):
                        for kind, pixels in zip(
                            ("frames", "masks", "Depth"), pictures, strict=True
                        ):
                            folder = draft / split / kind / f"clip{seed:03d}"
                            folder.mkdir(parents=True, exist_ok=True)
                            (folder / f"{t:05d}.png").write_bytes(encode_png(pixels))
    return root
