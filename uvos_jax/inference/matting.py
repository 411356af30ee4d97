"""Cutting an object out at the frame's own resolution.

Near the outline, a pixel is taken for a mixture `alpha F + (1 - alpha) B` of the colours on its two
sides. That gives its alpha, and its colour without B. Where the sides look alike, the mask decides.
"""

from typing import NamedTuple

import cv2
import numpy as np

STEPS = 360  # lengths count in steps, of which a square frame has this many a side: 4 px at 1080p
REACH = 3  # of the band, on either side of the mask's outline
RING = 3  # beyond the band, where the two sides' colours are sampled
CELL = 3  # of the grid on which the samples are pooled
POOLING = 0.8  # cells; the deviation of the Gaussian that pools them
NOISE = 4.0  # grey levels that any side's colour may vary by
UNSURE, SURE = 2.0, 4.0  # deviations between F and B, from which colour starts and ends to decide
MARGIN = 1.5  # deviations within which a pixel counts as pure F or B

_PAIRS = np.triu_indices(3)


class Edge(NamedTuple):
    """The pixels of the band. Any other is wholly inside the mask, or wholly outside."""

    places: np.ndarray  # [N]: indices into the flattened frame
    alpha: np.ndarray  # [N], from 0 to 1
    colours: np.ndarray  # [3, N]: the object's own


def find_edge(pixels: np.ndarray, mask: np.ndarray) -> Edge:
    """`pixels` are uint8 RGB, and `mask` is 0 or 255."""
    step = max(round(mask.size**0.5 / STEPS), 1)
    left, top, width, height = cv2.boundingRect(mask)
    margin = (REACH + RING) * step
    rows = slice(max(top - margin, 0), top + height + margin)
    columns = slice(max(left - margin, 0), left + width + margin)
    near = mask[rows, columns]
    depth = cv2.blur(near, (2 * REACH * step + 1,) * 2)  # rises from 0 to 255 across the band
    y, x = np.divmod(np.flatnonzero(cv2.inRange(depth, 1, 254) > 0), near.shape[1])  # type: ignore[call-overload]
    places = (y + rows.start) * mask.shape[1] + x + columns.start
    if not places.size:
        return Edge(places, np.empty(0, np.float32), np.empty((3, 0), np.float32))

    samples = np.s_[::step, ::step]
    sides = _sides(pixels[rows, columns][samples], near[samples], depth[samples])
    local = _look_up(sides, x / np.float32(CELL * step), y / np.float32(CELL * step))
    front, back, axis, separation = local[:3], local[3:6], local[6:9], local[9]
    seen = pixels.reshape(-1, 3).take(places, 0).T.astype(np.float32, order="C")

    inside = y * near.shape[1] + x
    by_mask = cv2.blur(near, (step | 1,) * 2).take(inside) / np.float32(255)
    pure = np.minimum(MARGIN / np.maximum(separation, 1), 0.35)
    by_colour = (((axis * (seen - back)).sum(0) - pure) / (1 - 2 * pure)).clip(0, 1)
    across = depth.take(inside) / np.float32(255)
    trust = ((separation - UNSURE) / (SURE - UNSURE)).clip(0, 1)
    trust *= np.minimum(8 * np.minimum(across, 1 - across), 1)  # the band ends without a seam
    alpha = by_mask + trust * (by_colour - by_mask)
    # What the mixture leaves unexplained is the object's own detail, as far as the object shows.
    colours = front + alpha * (seen - back - alpha * (front - back))
    return Edge(places, alpha, colours.clip(0, 255))


def _sides(pixels: np.ndarray, mask: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """For each cell: F, B, the axis along which B is 0 and F is 1, and their separation."""
    band = (depth > 0) & (depth < 255)
    sampled = cv2.dilate(band.view(np.uint8), np.ones((2 * RING + 1,) * 2, np.uint8)) > 0
    y, x = np.nonzero(sampled)
    colours = pixels[y, x].T.astype(np.float64)
    # The band's own pixels count only where nothing else does, as in a thin part.
    weights = np.where(band[y, x], 0.02, 1.0)
    moments = weights * np.vstack(
        [np.ones_like(x), colours, colours[_PAIRS[0]] * colours[_PAIRS[1]]]
    )
    grid = (mask.shape[0] // CELL + 2, mask.shape[1] // CELL + 2)
    cells = np.ravel_multi_index(
        (mask[y, x] > 0, (y + CELL // 2) // CELL, (x + CELL // 2) // CELL), (2, *grid)
    )
    sums = np.stack([np.bincount(cells, row, 2 * grid[0] * grid[1]) for row in moments], -1)
    pooled = np.stack(
        [
            cv2.GaussianBlur(side, (0, 0), POOLING)
            for side in sums.astype(np.float32).reshape(2, *grid, -1)
        ]
    )

    known = (pooled[..., 0] > 0).all(0)
    means = pooled[:, known, 1:].astype(np.float64) / pooled[:, known, :1]
    back, front = means[..., :3]
    spread = np.empty((len(back), 3, 3))
    spread[:, *_PAIRS] = spread[:, *_PAIRS[::-1]] = (
        means[..., 3:] - means[..., _PAIRS[0]] * means[..., _PAIRS[1]]
    ).mean(0)
    # Fisher's discriminant: the direction in which the sides differ most, against their texture.
    axis = np.linalg.solve(spread + NOISE**2 * np.eye(3), (front - back)[..., None])[..., 0]
    squared = (axis * (front - back)).sum(1, keepdims=True)
    sides = np.zeros((10, *grid), np.float32)
    sides[:, known] = np.hstack([front, back, axis / np.maximum(squared, 1), abs(squared) ** 0.5]).T
    return sides


def _look_up(planes: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Bilinear, from [C, h, w] to [C, N]. OpenCV takes the points in rows of a limited length."""
    rows = -(-len(x) // 4096)
    xs, ys = (np.resize(along.astype(np.float32), (rows, 4096)) for along in (x, y))
    found = np.empty((len(planes), rows, 4096), np.float32)
    for plane, out in zip(planes, found, strict=True):
        cv2.remap(plane, xs, ys, cv2.INTER_LINEAR, out)
    return found.reshape(len(planes), -1)[:, : len(x)]
