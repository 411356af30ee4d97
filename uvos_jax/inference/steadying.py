"""Steadying logits: each pixel is averaged along its path of flow through the nearby frames."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

import cv2
import numpy as np

from uvos_jax.inference.links import Link, halve
from uvos_jax.inference.record import Record
from uvos_jax.runtime.threads import map_ahead, worker_count

# Chosen on DAVIS 2016 train. docs/scoring.md has the method.
RADIUS = 4  # frames on either side
MAX_LOGIT = 8.0  # so that one confident mistake cannot outvote its neighbours
# Between key frames, the last one's logits count only where no path leads to a key frame.
STALE_WEIGHT = 1e-3


class _Neighbour(NamedTuple):
    votes: np.ndarray  # [2, h, w]: a weighted sum of logits, and its weight
    link: Link | None


class _Waiting(NamedTuple):
    records: list[Record]  # a judged frame, and its repeats
    neighbour: _Neighbour


_Window = tuple[list[_Neighbour], list[_Neighbour]]  # those before a frame, and those from it on


def steady(records: Iterable[Record]) -> Iterator[Record]:
    """Replace the key frames' logits and fill in those between them, `RADIUS` frames behind.

    Nothing passes where there is no link. Repeats are not counted, and links lead past them.
    """

    def blend(entry: tuple[Record, _Window | None]) -> Record:
        record, window = entry
        if window:
            record.logits = _blend(record, *window)
        return record

    return map_ahead(blend, _windows(records), worker_count(4))


def hold(records: Iterable[Record]) -> Iterator[Record]:
    """A repeat keeps the logits of the frame before."""
    kept = None
    for record in records:
        record.logits = kept = kept if record.repeats else record.logits
        yield record


def _windows(records: Iterable[Record]) -> Iterator[tuple[Record, _Window | None]]:
    past: deque[_Neighbour] = deque(maxlen=RADIUS)
    waiting: deque[_Waiting] = deque()

    def release() -> Iterator[tuple[Record, _Window | None]]:
        rest = [frame.neighbour for frame in waiting]
        released, neighbour = waiting.popleft()
        yield from zip_longest(released, [(list(past), rest)])
        past.append(neighbour)

    key_votes = np.empty(0)
    for record in records:
        if record.repeats:
            if waiting:
                waiting[-1].records.append(record)
            else:
                yield record, None
            continue
        if record.logits is not None:
            halved = halve(record.logits).clip(-MAX_LOGIT, MAX_LOGIT)
            key_votes = np.stack([halved, np.ones_like(halved)])
        votes = STALE_WEIGHT * key_votes if record.carried else key_votes
        waiting.append(_Waiting([record], _Neighbour(votes, record.link)))
        if len(waiting) > RADIUS:
            yield from release()
        if not record.link:
            while waiting:
                yield from release()
            past.clear()
    while waiting:
        yield from release()


def _blend(
    record: Record, past: Sequence[_Neighbour], rest: Sequence[_Neighbour]
) -> np.ndarray | None:
    """`rest` starts with this frame. All but its last are linked to their next."""
    if not past and len(rest) == 1:
        return record.logits
    earlier = later = np.zeros_like(rest[0].votes)
    for neighbour in past:
        earlier = neighbour.link.to_next(earlier + neighbour.votes)  # type: ignore[union-attr]
    for before, neighbour in reversed(list(pairwise(rest))):
        later = before.link.from_next(later + neighbour.votes)  # type: ignore[union-attr]
    total, weight = earlier + later + rest[0].votes
    if record.logits is None:
        return cv2.resize(total / weight, record.size[::-1])
    # As a correction, so that the frame keeps its own finest detail.
    correction = total / weight - rest[0].votes[0]
    return record.logits.clip(-MAX_LOGIT, MAX_LOGIT) + cv2.resize(correction, record.size[::-1])
