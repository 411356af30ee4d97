"""COCO's compressed run-length encoding of a mask."""

from typing import Any

import numpy as np

_GROUPS = np.arange(7)  # of five bits, enough for any frame


def encode(part: np.ndarray, corner: tuple[int, int], size: tuple[int, int]) -> dict[str, Any]:
    """Of a mask of `size` (H, W) that is empty but for the bool `part`, at `corner` (x, y)."""
    (left, top), (height, width) = corner, size
    columns = np.pad(part.T, ((0, 0), (1, 1)))  # runs go down the columns
    x, y = np.divmod(np.flatnonzero(columns[:, 1:] != columns[:, :-1]), part.shape[0] + 1)
    # A run that reaches the bottom and goes on at the top ends and starts at one place.
    places, times = np.unique((x + left) * height + y + top, return_counts=True)
    changes = places[(times == 1) & (places < height * width)]
    runs = np.diff(changes, prepend=0, append=height * width)
    return {"size": [height, width], "counts": _as_text(runs)}


def _as_text(runs: np.ndarray) -> str:
    """Signed numbers, five bits to a character. A sixth bit says that more follow."""
    numbers = np.concatenate([runs[:3], runs[3:] - runs[1:-2]])[:, None]
    rest = numbers >> (5 * _GROUPS + 4)  # with the group's sign bit
    goes_on = (rest != 0) & (rest != -1)
    characters = ord("0") + ((numbers >> 5 * _GROUPS) & 31) + 32 * goes_on
    return characters[goes_on.sum(1, keepdims=True) >= _GROUPS].astype(np.uint8).tobytes().decode()
