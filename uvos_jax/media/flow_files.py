"""Flow that users already have: Middlebury `.flo` files, or pictures in Middlebury colours."""

from pathlib import PurePath

import cv2
import numpy as np

from uvos_jax.errors import InputError
from uvos_jax.media.pictures import SUFFIXES, File, read_frame

FLOW_SUFFIXES = (".flo", *SUFFIXES)

# The colour wheel has 55 steps. These are red, yellow, green, cyan, blue, magenta and red again.
WHEEL_STEPS = (0, 15, 21, 25, 36, 49, 55)
WHEEL_COLOURS = ((1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0))
STEPS_PER_TURN = 54  # the last step is never reached


def read_flow(file: File) -> np.ndarray:
    """Vectors (x, y) in pixels, float32 [H, W, 2]."""
    if PurePath(file.name).suffix.lower() != ".flo":
        return _vectors_of(read_frame(file))
    content = file.read_bytes()
    width, height = (int.from_bytes(content[at : at + 4], "little") for at in (4, 8))
    if content[:4] != b"PIEH" or not 0 < 8 * width * height == len(content) - 12:
        raise InputError(f"{file}: the flow file is truncated or damaged")
    flow = np.frombuffer(content, "<f4", offset=12).reshape(height, width, 2)
    return np.where(np.abs(flow) < 1e9, flow, 0)  # larger values mean unknown


def _vectors_of(picture: np.ndarray) -> np.ndarray:
    """Undo the colouring. Pictures keep no scale, so full colour becomes 5% of the width."""
    degrees = cv2.cvtColor(picture.astype(np.float32), cv2.COLOR_RGB2HSV)[..., 0]
    angle = np.interp(degrees / 60, range(7), WHEEL_STEPS) * (2 * np.pi / STEPS_PER_TURN)
    length = np.ptp(picture, axis=-1) / 255 * 0.05 * picture.shape[1]
    return np.dstack([length * np.cos(angle), length * np.sin(angle)]).astype(np.float32)
