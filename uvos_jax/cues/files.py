"""Cues that a data set has as files, read at the size that is wanted."""

import numpy as np

from uvos_jax.cues.resample import Size, resize_depth, resize_flow
from uvos_jax.media.flow_files import read_flow
from uvos_jax.media.pictures import File, read_depth


def flow_from_file(file: File, sign: int, size: Size) -> np.ndarray:
    return np.float32(sign) * resize_flow(read_flow(file), size)


def depth_from_file(file: File, size: Size) -> np.ndarray:
    return resize_depth(read_depth(file), size)
