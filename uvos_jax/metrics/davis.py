"""J and F, and their statistics over a sequence (Perazzi et al. 2016)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

BOUNDARY_TOLERANCE = 0.008  # of the picture's diagonal


def _masks(prediction: ArrayLike, truth: ArrayLike, void: ArrayLike | None) -> list[np.ndarray]:
    masks = [np.asarray(prediction), np.asarray(truth)]
    if masks[0].ndim != 2 or masks[0].shape != masks[1].shape:
        raise ValueError(f"need two [H, W] masks, not {masks[0].shape} and {masks[1].shape}")
    if any(mask.dtype.kind not in "biu" and (mask % 1).any() for mask in masks):
        raise ValueError("need masks, not probabilities: threshold them first")
    masks = [mask.astype(bool, copy=False) for mask in masks]
    return masks if void is None else [mask & ~np.asarray(void, bool) for mask in masks]


def region_similarity(
    prediction: ArrayLike, truth: ArrayLike, void: ArrayLike | None = None
) -> float:
    """J: intersection over union of the nonzero pixels outside `void`. Two empty masks score 1."""
    first, second = _masks(prediction, truth, void)
    union = np.count_nonzero(first | second)
    return float(np.count_nonzero(first & second) / union) if union else 1.0


def boundary_accuracy(
    prediction: ArrayLike, truth: ArrayLike, void: ArrayLike | None = None
) -> float:
    """F: the harmonic mean of the shares of each boundary that lie near the other."""
    first, second = _masks(prediction, truth, void)
    radius = math.ceil(BOUNDARY_TOLERANCE * math.hypot(*first.shape))

    either = first | second
    rows = np.flatnonzero(either.any(1))
    if not rows.size:
        return 1.0
    band = slice(max(rows[0] - 1, 0), rows[-1] + 2)
    columns = np.flatnonzero(either[band].any(0))
    box = band, slice(max(columns[0] - 1, 0), columns[-1] + 2)

    # Each boundary becomes one long integer, with enough blank bits after each row that shifts
    # by the radius do not reach the next.
    row_bits = 8 * math.ceil((first[box].shape[1] + radius) / 8)
    found, true = (_boundary_bits(mask[box], row_bits) for mask in (first, second))
    if not found or not true:
        return float(found == true)
    precision = (found & _dilate(true, radius, row_bits)).bit_count() / found.bit_count()
    coverage = (true & _dilate(found, radius, row_bits)).bit_count() / true.bit_count()
    return 2 * precision * coverage / (precision + coverage) if precision + coverage else 0.0


def _boundary_bits(mask: np.ndarray, row_bits: int) -> int:
    """The pixels that differ from their right, lower or lower-right neighbour."""
    height, width = mask.shape
    edge = np.zeros((height, row_bits), bool)
    edge[:, : width - 1] = mask[:, :-1] != mask[:, 1:]
    edge[:-1, :width] |= mask[:-1] != mask[1:]
    edge[:-1, : width - 1] |= mask[:-1, :-1] != mask[1:, 1:]
    return int.from_bytes(np.packbits(edge).tobytes())


def _dilate(bits: int, radius: int, row_bits: int) -> int:
    """Dilate by a disc, as rows that widen from its rim to its middle."""
    result, reach = 0, 0
    for row in range(radius, -1, -1):
        while (reach + 1) ** 2 + row**2 <= radius**2:
            bits |= bits << 1 | bits >> 1
            reach += 1
        result |= bits << row * row_bits | bits >> row * row_bits
    return result


def recall(scores: Sequence[float]) -> float:
    """The share of frames that score above 0.5."""
    return float(np.mean(np.asarray(scores) > 0.5))


def decay(scores: Sequence[float]) -> float:
    """The mean of the first quarter of the frames less that of the last. Quarters share ends."""
    edges = np.floor(np.linspace(0, len(scores) - 1, 5) + 0.5).astype(int)
    first, *_, last = (np.mean(scores[start : stop + 1]) for start, stop in pairwise(edges))
    return float(first - last)
