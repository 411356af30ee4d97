"""The record of one frame, which the segmenter's stages fill in."""

from dataclasses import dataclass, field

import numpy as np

from uvos_jax.cues.resample import Size
from uvos_jax.inference.steadying import Link
from uvos_jax.media.footage import Frame


@dataclass
class Job:
    """It holds other frames' pictures and never their jobs, which would chain a whole video."""

    frame: Frame
    picture: np.ndarray  # at the network's size
    thumbnail: np.ndarray
    after_cut: bool = False
    repeats: bool = False  # it shows nothing new, so it is not judged and keeps the last mask
    partner: np.ndarray | None = None  # the picture that its flow points to
    following: np.ndarray | None = None  # the next judged picture, if steadying may reach it
    cues: list[np.ndarray] = field(default_factory=list)  # flow, then depth if it is used
    onward_flow: np.ndarray | None = None  # to `following`
    link: Link | None = None
    logits: np.ndarray | None = None

    @property
    def size(self) -> Size:
        return self.picture.shape[0], self.picture.shape[1]
