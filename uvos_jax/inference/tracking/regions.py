"""Operations on bool masks."""

import cv2
import numpy as np


def area(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))


def share(mask: np.ndarray, within: np.ndarray) -> float:
    """How much of `mask` lies in `within`."""
    return area(mask & within) / max(area(mask), 1)


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    return share(a | b, a & b)


def _disc(mask: np.ndarray, radius: float) -> np.ndarray:
    """`radius` is a share of the mask's mean side, and comes to one pixel at least."""
    side = 2 * max(round(radius * mask.size**0.5), 1) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def grown(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _disc(mask, radius)).view(bool)


def thick(mask: np.ndarray, radius: float) -> np.ndarray:
    """Without what is too thin to hold a disc of this radius."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _disc(mask, radius)).view(bool)


def labels(mask: np.ndarray) -> np.ndarray:
    """The number of each pixel's connected part, or 0."""
    return cv2.connectedComponents(mask.view(np.uint8))[1]


def largest_part(mask: np.ndarray) -> np.ndarray:
    parts = labels(mask)
    return mask & (parts == np.bincount(parts[mask], minlength=1).argmax())


def parts_touching(mask: np.ndarray, other: np.ndarray) -> np.ndarray:
    parts = labels(mask)
    touches = np.zeros(parts.max() + 1, bool)
    touches[parts[mask & other]] = True
    return touches[parts]


def touches_edge(mask: np.ndarray) -> bool:
    return area(mask) > area(mask[2:-2, 2:-2])
