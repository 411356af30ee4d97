"""S-measure (Fan et al. 2017), the F-measure curve and MAE.

All three follow from how often each grey level occurs in the object and in the background of
four quadrants, so the pixels are visited once.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

BETA_SQUARED = 0.3
EPSILON = np.spacing(1)
LABELS = np.array([[0.0], [1.0]])  # of a histogram's two rows


class Saliency(NamedTuple):
    s: float
    mae: float
    f_curve: np.ndarray  # F at the thresholds 0..255; max F is the peak of a mean of these


def saliency(prediction: ArrayLike, truth: ArrayLike) -> Saliency:
    """Score a uint8 soft map, scaled to span 0..1, against the nonzero pixels of `truth`."""
    grey, mask = np.ascontiguousarray(prediction), np.ascontiguousarray(truth, bool)
    if grey.dtype != np.uint8 or grey.ndim != 2 or grey.shape != mask.shape:
        raise ValueError(f"need a uint8 map of shape {mask.shape}, not {grey.dtype} {grey.shape}")

    quadrants = [_histogram(grey[part], mask[part]) for part in _quadrants(mask) if mask[part].size]
    counts = np.sum(quadrants, axis=0)
    levels = np.arange(256) / 255
    low, high = levels[np.flatnonzero(counts.sum(0))[[0, -1]]]
    if high > low:
        levels = np.clip((levels - low) / (high - low), 0, 1)

    mae = float((counts * np.abs(levels - LABELS)).sum() / mask.size)
    if counts.any(1).all():
        objects = _objectness(counts[1], levels) + _objectness(counts[0], 1 - levels)
        regions = sum(_structure(quadrant, levels) for quadrant in quadrants)
        s = max(float(objects + regions) / (2 * mask.size), 0.0)
    else:
        s = 1 - mae
    return Saliency(s, mae, _f_curve(counts, levels))


def _quadrants(mask: np.ndarray) -> list[tuple[slice, slice]]:
    """Split after the row and the column of the object's centroid."""
    left, top, box = _bounds(mask)
    moments = cv2.moments(mask[box].view(np.uint8))
    area = max(moments["m00"], 1)
    y, x = round(top + moments["m01"] / area) + 1, round(left + moments["m10"] / area) + 1
    return [(r, c) for r in (slice(y), slice(y, None)) for c in (slice(x), slice(x, None))]


def _histogram(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """[2, 256]: pixels of each grey level in the background and in the object."""
    _, _, box = _bounds(mask)
    everywhere, inside = (
        cv2.calcHist([part], [0], chosen, [256], [0, 256]).ravel().astype(np.float64)
        for part, chosen in ((grey, None), (grey[box], mask[box].view(np.uint8)))
    )
    return np.array([everywhere - inside, inside])


def _bounds(mask: np.ndarray) -> tuple[int, int, tuple[slice, slice]]:
    """The left, the top and the slices of a box that holds the object, and at least one pixel."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return left, top, np.s_[top : top + max(height, 1), left : left + max(width, 1)]


def _objectness(counts: np.ndarray, levels: np.ndarray) -> float:
    """How high and even the levels are, times their number."""
    total = counts.sum()
    mean = (counts / total) @ levels
    spread = np.sqrt(counts @ (levels - mean) ** 2 / max(total - 1, 1))
    return total * 2 * mean / (mean**2 + 1 + spread + EPSILON)


def _structure(counts: np.ndarray, levels: np.ndarray) -> float:
    """A quadrant's structural similarity, times its area."""
    total = counts.sum()
    x, y = (counts.sum(0) / total) @ levels, counts[1].sum() / total
    weights = counts / max(total - 1, 1)
    agreement = 4 * x * y * (weights * (levels - x) * (LABELS - y)).sum()
    scale = (x**2 + y**2) * (weights * ((levels - x) ** 2 + (LABELS - y) ** 2)).sum()
    return total * (agreement / (scale + EPSILON) if scale else 1.0)


def _f_curve(counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    scaled = (levels * 255).astype(np.uint8)
    false, true = (np.bincount(scaled, row, 256)[::-1].cumsum()[::-1] for row in counts)
    return (1 + BETA_SQUARED) * true / np.maximum(BETA_SQUARED * true[0] + true + false, EPSILON)
