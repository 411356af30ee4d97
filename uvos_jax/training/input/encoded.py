"""What a step takes of a cached view: its features, and one crop of its pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Array, Float, Int, Int8, UInt8

from uvos_jax.cues.resample import Size, resize_picture
from uvos_jax.models.mixed import MAP_STRIDE
from uvos_jax.training.input.views import FLOW, FRAME, Entry

COARSE_STRIDE = 4  # of the loss on the whole picture
ON_EDGE = 0.9  # the chance that a crop holds a point of the object's outline


class Encoded(NamedTuple):
    tokens: list[Int8[Array, "_ C"]]  # of each modality
    scales: list[Float[Array, "C"]]  # their units; 0 for a channel that is dropped
    coarse_truth: UInt8[Array, "H/4 W/4"]
    corner: Int[Array, "2"]  # the crop's row and column, in the decoder's map
    frame: UInt8[Array, "h w 3"]
    flow: UInt8[Array, "h w 3"]  # as a picture
    truth: UInt8[Array, "h w"]


def pictures_of(entries: Sequence[Entry]) -> list[np.ndarray]:
    """The frame, the flow's picture and the truth."""
    return [
        np.asarray(cv2.imdecode(entries[modality][name], cv2.IMREAD_UNCHANGED))
        for modality, name in ((FRAME, "picture"), (FLOW, "picture"), (FRAME, "truth"))
    ]


def encoded_sample(
    entries: Sequence[Entry], crop: Size, dropout: float, rng: np.random.Generator
) -> Encoded:
    frame, flow, truth = pictures_of(entries)
    size = np.array(truth.shape)
    coarse = resize_picture(truth, tuple(size // COARSE_STRIDE))
    extent = np.minimum(crop, size)

    outline = np.argwhere(cv2.morphologyEx(coarse, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 64)
    point = rng.random(2) * size
    if len(outline) and rng.random() < ON_EDGE:
        point = COARSE_STRIDE * rng.choice(outline)
    start = np.clip(point - rng.uniform(0.15, 0.85, 2) * extent, 0, size - extent)
    corner = (start // MAP_STRIDE).astype(np.int32)
    window = tuple(map(slice, MAP_STRIDE * corner, MAP_STRIDE * corner + extent, strict=True))

    scales = [
        entry["scales"] * (rng.random(entry["scales"].shape) >= dropout) / np.float32(1 - dropout)
        for entry in entries
    ]
    tokens = [entry["tokens"] for entry in entries]
    return Encoded(tokens, scales, coarse, corner, frame[window], flow[window], truth[window])  # type: ignore[arg-type]
