"""S-measure (Fan et al. 2017), the F-measure curve and MAE.

All three follow from how often each grey level occurs in the object and in the background of
four quadrants, so the pixels are visited once.
"""

from itertools import product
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

    quadrants = _histograms(grey, mask.view(np.uint8))
    counts = quadrants.sum(0)
    levels = np.arange(256) / 255
    low, high = levels[np.flatnonzero(counts.sum(0))[[0, -1]]]
    if high > low:
        levels = np.clip((levels - low) / (high - low), 0, 1)

    mae = float((counts * np.abs(levels - LABELS)).sum() / mask.size)
    if counts.any(1).all():
        objects = _objectness(counts[1], levels) + _objectness(counts[0], 1 - levels)
        regions = _structure(quadrants, levels)
        s = max(float(objects + regions) / (2 * mask.size), 0.0)
    else:
        s = 1 - mae
    return Saliency(s, mae, _f_curve(counts, levels))


def _histograms(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """[4, 2, 256]: each quadrant's pixels of each grey level, in the background and in the object.

    The quadrants split after the row and the column of the object's centroid.
    """
    lit, box = _bounds(grey), _bounds(mask)
    moments = cv2.moments(mask[box])
    area = max(moments["m00"], 1)
    y, x = (
        round(s.start + moments[m] / area) + 1 for s, m in zip(box, ("m01", "m10"), strict=True)
    )
    counts = np.zeros((4, 2, 256))
    parts = product((slice(0, y), slice(y, mask.shape[0])), (slice(0, x), slice(x, mask.shape[1])))
    for (background, inside), part in zip(counts, parts, strict=True):
        for row, bounds, chosen in (background, lit, None), (inside, box, mask):
            within = tuple(
                slice(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(part, bounds, strict=True)
            )
            if grey[within].size:
                selection = None if chosen is None else chosen[within]
                row[:] = cv2.calcHist([grey[within]], [0], selection, [256], [0, 256]).ravel()
        background[0] += grey[part].size - background.sum()  # outside `lit`, all is black
        background -= inside
    return counts


def _bounds(picture: np.ndarray) -> tuple[slice, slice]:
    """A box that holds the nonzero pixels, and at least one pixel."""
    left, top, width, height = cv2.boundingRect(picture)
    return slice(top, top + max(height, 1)), slice(left, left + max(width, 1))


def _objectness(counts: np.ndarray, levels: np.ndarray) -> float:
    """How high and even the levels are, times their number."""
    total = counts.sum()
    mean = (counts / total) @ levels
    spread = np.sqrt(counts @ (levels - mean) ** 2 / max(total - 1, 1))
    return total * 2 * mean / (mean**2 + 1 + spread + EPSILON)


def _structure(quadrants: np.ndarray, levels: np.ndarray) -> float:
    """The sum of the quadrants' structural similarities, each times its area."""
    by_level, total = quadrants.sum(1), quadrants.sum((1, 2))
    x = (by_level / np.maximum(total, 1)[:, None]) @ levels
    y = quadrants[:, 1].sum(1) / np.maximum(total, 1)
    spread, degrees = levels - x[:, None], np.maximum(total - 1, 1)
    covariance = (1 - y) * (quadrants[:, 1] * spread).sum(1) - y * (quadrants[:, 0] * spread).sum(1)
    variances = (by_level * spread**2).sum(1) + total * y * (1 - y)
    agreement, scale = 4 * x * y * covariance / degrees, (x**2 + y**2) * variances / degrees
    return float(total @ np.where(scale > 0, agreement / (scale + EPSILON), 1))


def _f_curve(counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    scaled = (levels * 255).astype(np.uint8)
    false, true = (np.bincount(scaled, row, 256)[::-1].cumsum()[::-1] for row in counts)
    return (1 + BETA_SQUARED) * true / np.maximum(BETA_SQUARED * true[0] + true + false, EPSILON)
