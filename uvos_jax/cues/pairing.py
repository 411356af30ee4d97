"""Which picture each frame's flow points to."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import cv2
import numpy as np

from uvos_jax.cues.flow import dis_flow
from uvos_jax.cues.resample import pixel_grid

Item = TypeVar("Item")

# On DAVIS 2016 train, 99.9% of neighbouring frames score above this, and no two sequences do.
CUT_CORRELATION = 0.15
MAX_NOISE = 2  # grey levels, in a thumbnail: about 8 in the frame


def with_partners(
    items: Iterable[Item], apart: Callable[[Item, Item], bool] = lambda a, b: False
) -> Iterator[tuple[Item, Item]]:
    """Pair each item with the next or, if they are `apart`, the one before, or else itself."""
    remaining = iter(items)
    previous, current = None, next(remaining, None)
    while current is not None:
        following = next(remaining, None)
        continues = following is not None and not apart(current, following)
        backward = current if previous is None else previous
        yield current, following if continues else backward  # type: ignore[misc]
        previous, current = current if continues else None, following


def has_no_flow(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether flow between two RGB pictures would be noise: they are the same, or a cut apart."""
    size = (160, 96) if first.shape[1] >= first.shape[0] else (96, 160)
    a, b = (
        cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
        for picture in (first, second)
    )
    return _differ_only_by_noise(a, b) or _likeness(a, b) < CUT_CORRELATION


def _differ_only_by_noise(a: np.ndarray, b: np.ndarray) -> bool:
    """Noise is faint and spread evenly. Motion, however small the object, stands out from it."""
    difference = cv2.absdiff(a, b)
    return bool(difference.mean() < MAX_NOISE and difference.max() <= 2 + 6 * difference.mean())


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    """The correlation of two grey pictures' detail, once the motion between them is undone."""
    grid = pixel_grid(*a.shape)
    source = grid + dis_flow(a, b, cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    warped = cv2.remap(
        b, source[..., 0], source[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    x, y = (p - cv2.GaussianBlur(p.astype(np.float32), (0, 0), 3) for p in (a, warped))
    # The added grey level makes two featureless pictures alike.
    return float((np.mean(x * y) + 1) / np.sqrt((np.mean(x * x) + 1) * (np.mean(y * y) + 1)))
