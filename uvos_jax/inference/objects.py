"""Telling a mask's objects apart: by their tracks, or else as its connected parts."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from uvos_jax.media import rle

MOST_PARTS = 254  # ids fit a palette PNG, in which DAVIS keeps 255 for void

Box = tuple[slice, slice]


class Object(NamedTuple):
    """One object in one frame, with COCO's names and formats."""

    id: int
    bbox: tuple[int, int, int, int]  # x, y, width, height
    area: int  # pixels
    score: float  # the mean probability of its pixels
    segmentation: dict[str, Any]  # compressed RLE


def box_of(mask: np.ndarray) -> Box:
    """The rows and columns that hold all of a bool mask."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return slice(top, top + height), slice(left, left + width)


def without_small_parts(mask: np.ndarray, least_area: int) -> np.ndarray:
    kept, box = np.zeros_like(mask), box_of(mask)
    if mask[box].size:
        parts, areas = _parts(mask[box])
        small = areas < least_area
        kept[box] = np.append(False, ~small).take(parts) if small.any() else mask[box]
    return kept


def ids_of_parts(mask: np.ndarray) -> np.ndarray:
    """The largest part is 1. Past `MOST_PARTS`, the smallest share the last id."""
    ids, box = np.zeros(mask.shape, np.uint8), box_of(mask)
    if mask[box].size:
        parts, areas = _parts(mask[box])
        ranks = np.argsort(np.argsort(-areas, kind="stable")) + 1
        ids[box] = np.append(0, ranks.clip(max=MOST_PARTS)).astype(np.uint8).take(parts)
    return ids


def ids_of_tracks(mask: np.ndarray, tracks: dict[int, np.ndarray]) -> np.ndarray:
    """Each pixel of the mask goes to the track whose logits are highest there."""
    box = box_of(mask)
    ids = np.zeros(mask.shape, np.uint8)
    best = np.full(mask[box].shape, -np.inf, np.float32)
    for number, logits in sorted(tracks.items()) if best.size else ():
        own = cv2.resize(logits, mask.shape[::-1])[box]
        np.copyto(ids[box], number, where=(own > best) & mask[box])
        np.maximum(best, own, out=best)
    return ids


def describe(ids: np.ndarray, logits: np.ndarray) -> list[Object]:
    """The objects in `ids`, in their order. `logits` have the same size."""
    rows, columns = box_of(ids)
    ids, logits, size = ids[rows, columns], logits[rows, columns], ids.shape
    counts = cv2.calcHist([ids], [0], None, [256], [0, 256]) if ids.size else np.zeros(1)
    objects = []
    for number in (np.flatnonzero(counts[1:]) + 1).tolist():
        box = box_of(own := ids == number)
        own, corner = own[box], (columns.start + box[1].start, rows.start + box[0].start)
        score = 0.5 + cv2.mean(np.tanh(logits[box] / 2), own.view(np.uint8))[0] / 2
        bbox, area = (*corner, own.shape[1], own.shape[0]), int(np.count_nonzero(own))
        objects.append(Object(number, bbox, area, round(score, 4), rle.encode(own, corner, size)))
    return objects


def _parts(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels from 1, and each one's area. Pixels that touch at a corner are connected."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    if count == 2:
        return labels, np.array([np.count_nonzero(mask)])
    return labels, np.bincount(labels[mask])[1:]
