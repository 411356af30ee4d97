"""Which picture each frame's flow points to."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import cv2
import numpy as np

from uvos_jax.cues.flow import dis_flow

Item = TypeVar("Item")

# On DAVIS 2016 train, 99.9% of neighbouring frames score above this, and no two sequences do.
CUT_CORRELATION = 0.15


def with_partners(
    items: Iterable[Item], apart: Callable[[Item, Item], bool] = lambda a, b: False
) -> Iterator[tuple[Item, Item]]:
    """Pair each item with the next. The last of a shot takes the one before; a lone one, itself."""
    remaining = iter(items)
    previous, current = None, next(remaining, None)
    while current is not None:
        following = next(remaining, None)
        continues = following is not None and not apart(current, following)
        backward = current if previous is None else previous
        yield current, following if continues else backward  # type: ignore[misc]
        previous, current = current if continues else None, following


def likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two RGB pictures' detail, once motion between them is undone."""
    size = (160, 96) if first.shape[1] >= first.shape[0] else (96, 160)
    a, b = (
        cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
        for picture in (first, second)
    )
    grid = np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32)
    source = grid + dis_flow(a, b, cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    warped = cv2.remap(
        b, source[..., 0], source[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    x, y = (p - cv2.GaussianBlur(p.astype(np.float32), (0, 0), 3) for p in (a, warped))
    # The added grey level makes two featureless pictures alike.
    return float((np.mean(x * y) + 1) / np.sqrt((np.mean(x * x) + 1) * (np.mean(y * y) + 1)))


def is_cut(first: np.ndarray, second: np.ndarray) -> bool:
    """Flow across a cut is noise, so no frame is paired across one."""
    return likeness(first, second) < CUT_CORRELATION
