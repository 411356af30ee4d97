"""Bringing frames and cues to the network's size, on the host."""

import functools

import cv2
import numpy as np

Size = tuple[int, int]  # height, width


@functools.lru_cache(maxsize=4)
def pixel_grid(height: int, width: int) -> np.ndarray:
    """Each pixel's own (x, y), as float32 [H, W, 2]. It is shared, and so read-only."""
    grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    grid.flags.writeable = False
    return grid


def resize_picture(picture: np.ndarray, size: Size) -> np.ndarray:
    grows = size[0] * size[1] > picture.shape[0] * picture.shape[1]
    return cv2.resize(
        picture, size[::-1], interpolation=cv2.INTER_LINEAR if grows else cv2.INTER_AREA
    )


def resize_flow(flow: np.ndarray, size: Size) -> np.ndarray:
    """The vectors come out in pixels of the new size."""
    scale = np.divide(size, flow.shape[:2], dtype=np.float32)[::-1]
    return resize_picture(flow.astype(np.float32, copy=False), size) * scale


def resize_depth(depth: np.ndarray, size: Size) -> np.ndarray:
    """The result is uint8, from 0 at the farthest point to 255 at the nearest."""
    resized = resize_picture(depth.astype(np.float32, copy=False), size)
    return np.round((resized - resized.min()) * (255 / (np.ptp(resized) or 1))).astype(np.uint8)
