"""Steadying logits: each pixel is averaged along its path of flow through the nearby frames."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np

from uvos_jax.cues.resample import pixel_grid
from uvos_jax.runtime.threads import map_ahead, worker_count

Item = TypeVar("Item")

# Chosen on DAVIS 2016 train. docs/scoring.md has the method.
RADIUS = 4  # frames on either side
MAX_LOGIT = 8.0  # so that one confident mistake cannot outvote its neighbours
COLOUR_TOLERANCE = 10.0  # the change along a path, in grey levels, that leaves 1 / e of the trust


class Carrier(NamedTuple):
    """Brings a neighbour's half-size map to this frame."""

    source: np.ndarray  # [h, w, 2]: where (x, y) each pixel lies in the neighbour
    trust: np.ndarray  # [h, w]: near 0 where the flow is wrong or hidden

    def __call__(self, votes: np.ndarray) -> np.ndarray:
        carried = np.empty_like(votes)
        for plane, out in zip(votes, carried, strict=True):  # OpenCV is slow on two channels
            np.multiply(_look_up(plane, self.source), self.trust, out=out)
        return carried


class Link(NamedTuple):
    """Between a frame and the next."""

    from_next: Carrier
    to_next: Carrier


def link(picture: np.ndarray, following: np.ndarray, flow: np.ndarray) -> Link:
    """`flow` points from one RGB picture to the following one, and has their size."""
    picture, following, forward = _halve(picture), _halve(following), _halve(flow) / 2
    grid = pixel_grid(*forward.shape[:2])
    backward = -cv2.remap(
        forward, grid - forward, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )  # type: ignore[call-overload]

    def carrier(target: np.ndarray, neighbour: np.ndarray, source: np.ndarray) -> Carrier:
        change = cv2.absdiff(_look_up(neighbour, source), target).astype(np.float32)
        mean = np.full((1, 3), -1 / (3 * COLOUR_TOLERANCE), np.float32)
        return Carrier(source, cv2.exp(cv2.transform(change, mean)))

    return Link(
        carrier(picture, following, grid + forward), carrier(following, picture, grid + backward)
    )


class _Neighbour(NamedTuple):
    votes: np.ndarray  # [2, h, w]: a weighted sum of logits, and its weight
    link: Link | None


class _Waiting(NamedTuple):
    items: list[Any]  # a frame, and those without logits that follow it
    logits: np.ndarray
    neighbour: _Neighbour


_Window = tuple[np.ndarray, list[_Neighbour], list[_Neighbour]]  # the arguments of `_blend`


def steady(
    frames: Iterable[tuple[Item, np.ndarray | None, Link | None]],
) -> Iterator[tuple[Item, np.ndarray | None]]:
    """From (item, logits, link to the next) to (item, steadied logits), `RADIUS` frames behind.

    Nothing passes where there is no link. Items without logits only keep their place: they are
    not counted, and links lead past them.
    """

    def windows() -> Iterator[tuple[Item, _Window | None]]:
        past: deque[_Neighbour] = deque(maxlen=RADIUS)
        waiting: deque[_Waiting] = deque()

        def release() -> Iterator[tuple[Item, _Window | None]]:
            rest = [frame.neighbour for frame in waiting]
            items, logits, neighbour = waiting.popleft()
            yield from zip_longest(items, [(logits, list(past), rest)])
            past.append(neighbour)

        for item, logits, onward in frames:
            if logits is None:
                if waiting:
                    waiting[-1].items.append(item)
                else:
                    yield item, None
                continue
            halved = _halve(logits).clip(-MAX_LOGIT, MAX_LOGIT)
            votes = np.stack([halved, np.ones_like(halved)])
            waiting.append(_Waiting([item], logits, _Neighbour(votes, onward)))
            if len(waiting) > RADIUS:
                yield from release()
            if not onward:
                while waiting:
                    yield from release()
                past.clear()
        while waiting:
            yield from release()

    def blend(entry: tuple[Item, _Window | None]) -> tuple[Item, np.ndarray | None]:
        item, window = entry
        return item, None if window is None else _blend(*window)

    return map_ahead(blend, windows(), worker_count(4))


def _blend(
    logits: np.ndarray, past: Sequence[_Neighbour], rest: Sequence[_Neighbour]
) -> np.ndarray:
    """`rest` starts with this frame. All but its last are linked to their next."""
    if not past and len(rest) == 1:
        return logits
    earlier = later = np.zeros_like(rest[0].votes)
    for neighbour in past:
        earlier = neighbour.link.to_next(earlier + neighbour.votes)  # type: ignore[union-attr]
    for before, neighbour in reversed(list(pairwise(rest))):
        later = before.link.from_next(later + neighbour.votes)  # type: ignore[union-attr]
    total, weight = earlier + later + rest[0].votes
    # As a correction, so that the frame keeps its own finest detail.
    correction = total / weight - rest[0].votes[0]
    return logits.clip(-MAX_LOGIT, MAX_LOGIT) + cv2.resize(correction, logits.shape[::-1])


def _halve(x: np.ndarray) -> np.ndarray:
    return cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _look_up(x: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Bilinear, with zeros outside."""
    return cv2.remap(x, source, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
