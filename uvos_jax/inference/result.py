"""What the segmenter gives for one frame."""

from typing import NamedTuple

import cv2
import numpy as np

from uvos_jax.media.footage import Frame


class Result(NamedTuple):
    frame: Frame
    logits: np.ndarray  # float32, at the network's size; with tracking, at up to the frame's
    objects: dict[int, np.ndarray] | None = None  # from tracking: the logits of each id

    def full_size_logits(self) -> np.ndarray:
        return cv2.resize(self.logits, self.frame.pixels.shape[1::-1])

    def mask(self) -> np.ndarray:
        """Bool, at the frame's size."""
        return self.full_size_logits() > 0

    def soft_map(self) -> np.ndarray:
        """Probabilities as uint8. They are 128 or more exactly where `mask` is true."""
        return soft_map(self.full_size_logits())


def soft_map(logits: np.ndarray) -> np.ndarray:
    return (127 + np.ceil(127.5 * np.tanh(logits / 2))).astype(np.uint8)
