"""Optical flow estimators, behind one interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from uvos_jax.errors import InputError

Pair = tuple[np.ndarray, np.ndarray]  # uint8 RGB pictures of one size
FLOW_SOURCES = ("dis", "raft", "files")


class FlowEstimator(Protocol):
    key: str  # changes whenever the results would, so that it can name a cache
    batch_size: int
    threads: int | None  # calls that may run at once; None for one on every core

    def __call__(self, pairs: Sequence[Pair]) -> Sequence[np.ndarray]:
        """For each pair, the vectors (x, y) from its first picture to its second: [H, W, 2]."""


class Dis:
    """OpenCV's dense inverse search (Kroeger et al. 2016), which needs no weights."""

    key = f"dis-medium-opencv{cv2.__version__}"
    batch_size = 1
    threads: int | None = None

    def __call__(self, pairs: Sequence[Pair]) -> list[np.ndarray]:
        greys = ([cv2.cvtColor(p, cv2.COLOR_RGB2GRAY) for p in pair] for pair in pairs)
        return [
            dis_flow(first, second, cv2.DISOPTICAL_FLOW_PRESET_MEDIUM) for first, second in greys
        ]


def dis_flow(first: np.ndarray, second: np.ndarray, preset: int) -> np.ndarray:
    """DIS between two grey pictures."""
    # OpenCV's pyramid can run out of rows or columns, so thin pictures are padded.
    height, width = first.shape
    least = max(height // 4, width // 4, 48)
    margins = (0, max(least - height, 0)), (0, max(least - width, 0))
    padded = [np.pad(picture, margins, "edge") for picture in (first, second)]
    return cv2.DISOpticalFlow.create(preset).calc(*padded, None)[:height, :width]  # type: ignore[call-overload]


def flow_estimator(
    source: str, raft_weights: str | Path | None = None, precision: str | None = None
) -> FlowEstimator | None:
    """The estimator of a name in `FLOW_SOURCES`. Flow from files has none."""
    if source not in FLOW_SOURCES:
        raise InputError(f"unknown flow {source!r}; choose from {', '.join(FLOW_SOURCES)}")
    if source != "raft":
        if raft_weights:
            raise InputError(f"RAFT weights are given, but the flow is {source!r}; set it to raft")
        return Dis() if source == "dis" else None
    if not raft_weights:
        raise InputError(
            "RAFT flow needs one of torchvision's checkpoints: pass --raft-weights (to train, "
            "--config.raft_weights), or choose dis as the flow"
        )
    from uvos_jax.cues.raft import RaftFlow

    return RaftFlow(Path(raft_weights), precision)
