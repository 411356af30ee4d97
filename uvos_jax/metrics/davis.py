"""J and F, and their statistics over a sequence (Perazzi et al. 2016)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

BOUNDARY_TOLERANCE = 0.008  # of the picture's diagonal


def _packed(prediction: ArrayLike, truth: ArrayLike, void: ArrayLike | None) -> np.ndarray:
    """Both masks with 64 pixels to a word, and the leftmost in its lowest bit: [2, H, words]."""
    masks = [np.asarray(prediction), np.asarray(truth)]
    if masks[0].ndim != 2 or masks[0].shape != masks[1].shape:
        raise ValueError(f"need two [H, W] masks, not {masks[0].shape} and {masks[1].shape}")
    if any(mask.dtype.kind not in "biu" and (mask % 1).any() for mask in masks):
        raise ValueError("need masks, not probabilities: threshold them first")
    words = np.array([_pack(mask) for mask in masks])
    return words if void is None else words & ~_pack(np.asarray(void))


def _pack(mask: np.ndarray) -> np.ndarray:
    height, width = mask.shape
    octets = np.zeros((height, 8 * math.ceil(width / 64)), np.uint8)
    bits = mask if mask.dtype in (bool, np.uint8) else mask != 0
    octets[:, : math.ceil(width / 8)] = np.packbits(bits, axis=1, bitorder="little")
    return octets.view("<u8")


def _count(words: np.ndarray) -> int:
    return int(np.bitwise_count(words).sum())


def region_similarity(
    prediction: ArrayLike, truth: ArrayLike, void: ArrayLike | None = None
) -> float:
    """J: intersection over union of the nonzero pixels outside `void`. Two empty masks score 1."""
    return _overlap(*_packed(prediction, truth, void))


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    union = _count(first | second)
    return _count(first & second) / union if union else 1.0


def boundary_accuracy(
    prediction: ArrayLike, truth: ArrayLike, void: ArrayLike | None = None
) -> float:
    """F: the harmonic mean of the shares of each boundary that lie near the other."""
    return _boundary_match(_packed(prediction, truth, void), *np.shape(truth))


def j_and_f(
    prediction: ArrayLike, truth: ArrayLike, void: ArrayLike | None = None
) -> tuple[float, float]:
    """Both, for less than their separate cost."""
    words = _packed(prediction, truth, void)
    return _overlap(*words), _boundary_match(words, *np.shape(truth))


def _boundary_match(words: np.ndarray, height: int, width: int) -> float:
    either = words[0] | words[1]
    if not either.any():
        return 1.0
    rows, columns = (_with_margin(either.any(axis)) for axis in (1, 0))
    found, true = edges = _boundaries(words[:, rows, columns], width - 64 * columns.start)
    if not found.any() or not true.any():
        return float(found.any() == true.any())
    near_found, near_true = _dilate(
        edges, math.ceil(BOUNDARY_TOLERANCE * math.hypot(height, width))
    )
    precision = _count(found & near_true) / _count(found)
    coverage = _count(true & near_found) / _count(true)
    return 2 * precision * coverage / (precision + coverage) if precision + coverage else 0.0


def _with_margin(occupied: np.ndarray) -> slice:
    places = np.flatnonzero(occupied)
    return slice(max(places[0] - 1, 0), places[-1] + 2)


def _boundaries(words: np.ndarray, width: int) -> np.ndarray:
    """The pixels that differ from their right, lower or lower-right neighbour.

    The result is [2, words, H], so that moving by a word or by a row is a slice of long runs.
    """
    words = np.ascontiguousarray(words.mT)
    has_right = _pack((np.arange(64 * words.shape[1]) < width - 1)[None]).T
    right = words >> 1
    right[:, :-1] |= words[:, 1:] << 63
    edges = (words ^ right) & has_right
    above = words[..., :-1]
    edges[..., :-1] |= (above ^ words[..., 1:]) | ((above ^ right[..., 1:]) & has_right)
    return edges


def _dilate(edges: np.ndarray, radius: int) -> np.ndarray:
    """Dilate by a disc, as rows that widen from its rim to its middle."""
    # As one flat array, with blank rows and words between the parts that must not meet.
    _, count, height = edges.shape
    padded = np.zeros((2, count + 1 + radius // 64, height + radius), edges.dtype)
    padded[:, :count, :height] = edges
    wide, word = padded.ravel(), height + radius
    result, reach = np.zeros_like(wide), 0
    for row in range(radius, -1, -1):
        while gap := math.isqrt(radius**2 - row**2) - reach:
            step = min(gap, reach + 1, 63)  # no further, or the picture's edge would leave holes
            narrow, wide, reach = wide, wide | wide << step | wide >> step, reach + step
            wide[word:] |= narrow[:-word] >> 64 - step
            wide[:-word] |= narrow[word:] << 64 - step
        result[row:] |= wide[: wide.size - row]
        result[: wide.size - row] |= wide[row:]
    return result.reshape(padded.shape)[:, :count, :height]


def recall(scores: Sequence[float]) -> float:
    """The share of frames that score above 0.5."""
    return float(np.mean(np.asarray(scores) > 0.5))


def decay(scores: Sequence[float]) -> float:
    """The mean of the first quarter of the frames less that of the last. Quarters share ends."""
    edges = np.floor(np.linspace(0, len(scores) - 1, 5) + 0.5).astype(int)
    first, *_, last = (np.mean(scores[start : stop + 1]) for start, stop in pairwise(edges))
    return float(first - last)
