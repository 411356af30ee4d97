"""Which frames are judged, and which picture each one's flow points to.

The networks find a subject by its motion. So a frame that shows nothing new is not judged, and
any other is paired with the nearest picture of its shot that differs enough.
"""

import math
from collections import deque
from collections.abc import Container, Iterable, Iterator
from itertools import chain, count, islice, pairwise, takewhile, zip_longest
from typing import NamedTuple

import numpy as np

from uvos_jax.cues.change import change, distance_moved, is_cut, is_unchanged
from uvos_jax.inference.look_ahead import LookAhead
from uvos_jax.inference.record import Record
from uvos_jax.runtime.threads import map_ahead, worker_count

# Any one of the three is enough. docs/scoring.md says how they were chosen.
ENOUGH_CHANGE = 1.0  # grey levels, over the whole picture
ENOUGH_DISTANCE = 0.7  # pixels of a thumbnail, or about three of the network's
ENOUGH_SHARE = 0.7  # of the largest change in reach, for a subject too small for either
REACH = 12  # judged frames on either side
# A frame that adds less than this share of its partner's change is not remembered. So a codec's
# key frames cannot push the motion before a long stop out of reach.
LEAST_STEP = 0.1

LOOK_AHEAD = 60  # frames, repeats included. They are read only while no partner is found.
MAX_LINK = 6  # frames from one judged frame to the next, up to which steadying waits for it


class _View(NamedTuple):
    """A possible partner, without its full-size frame."""

    picture: np.ndarray
    thumbnail: np.ndarray


class _Choice(NamedTuple):
    picture: np.ndarray | None
    change: float
    best_in_reach: float  # the largest change on offer, or infinity if this one needed no rival


def pair_up(records: Iterable[Record], live: bool = False) -> Iterator[Record]:
    """Fill in each record's `after_cut`, `repeats`, `number`, `partner` and `following`.

    With `live`, none waits for more than the next frame.
    """
    threads, look_ahead = (0, 1) if live else (worker_count(4), LOOK_AHEAD)
    shots = map_ahead(_mark_cut, pairwise(chain([None], records)), threads)
    stream = LookAhead(_mark_repeats(shots))
    earlier: deque[_View] = deque(maxlen=REACH)  # the nearest first
    best_seen = math.inf  # by the last judged frame, if a better partner may yet come into view
    numbers = count()
    for record in stream:
        if record.after_cut:
            earlier.clear()
            numbers = count()
        later = islice(_later(stream, look_ahead), REACH)
        if not record.repeats:
            choice = _choose(record, later, earlier)
        elif best_seen < math.inf:
            # Late in a long freeze, motion comes into view that its first frame could not see.
            choice = _choose(record, later, ())
            record.repeats = ENOUGH_SHARE * choice.best_in_reach <= best_seen
        if not record.repeats:
            record.number, record.partner = next(numbers), choice.picture
            near = _later(stream, min(MAX_LINK, look_ahead))
            record.following = next((view.picture for view in near), None)
            best_seen = choice.best_in_reach if record.following is None else math.inf
            step = change(record.thumbnail, earlier[0].thumbnail) if earlier else math.inf
            if step >= LEAST_STEP * choice.change:
                earlier.appendleft(_View(record.picture, record.thumbnail))
        yield record


def needed_for(records: Iterable[Record], wanted: Container[str], reach: int) -> Iterator[Record]:
    """The wanted records, those in `reach`, and those that may bear on them through repeats.

    None is linked to a frame that is left out.
    """

    def marked() -> Iterator[Record | None]:
        stream = LookAhead(records)
        recent_repeats: deque[bool] = deque(maxlen=reach + 2)
        recent_names: deque[str] = deque(maxlen=reach + 1)
        for record in stream:
            recent_repeats.append(record.repeats)
            recent_names.append(record.frame.name)
            names = chain(recent_names, (r.frame.name for r in stream.peek(reach)))
            near_repeat = any(recent_repeats) or any(r.repeats for r in stream.peek(reach + 1))
            yield record if near_repeat or any(name in wanted for name in names) else None

    for record, following in pairwise(chain(marked(), [None])):
        if record:
            record.following = record.following if following else None
            yield record


def _mark_cut(neighbours: tuple[Record | None, Record | None]) -> Record:
    previous, record = neighbours
    assert record
    record.after_cut = previous is None or is_cut(previous.thumbnail, record.thumbnail)
    return record


def _mark_repeats(records: Iterable[Record]) -> Iterator[Record]:
    """Each is compared with the last new frame, so that slow drift adds up."""
    last_new = np.empty(0)
    for record in records:
        record.repeats = not record.after_cut and is_unchanged(last_new, record.thumbnail)
        if not record.repeats:
            last_new = record.thumbnail
        yield record


def _later(stream: LookAhead[Record], frames: int) -> Iterator[_View]:
    """The new pictures among the shot's next `frames`."""
    shot = takewhile(lambda record: not record.after_cut, stream.peek(frames))
    return (_View(record.picture, record.thumbnail) for record in shot if not record.repeats)


def _choose(record: Record, later: Iterable[_View], earlier: Iterable[_View]) -> _Choice:
    """The nearest that differs enough. Of two as near, it is the later."""
    tried = []
    for view in filter(None, chain.from_iterable(zip_longest(later, earlier))):
        amount = change(record.thumbnail, view.thumbnail)
        if (
            amount >= ENOUGH_CHANGE
            or distance_moved(record.thumbnail, view.thumbnail) >= ENOUGH_DISTANCE
        ):
            return _Choice(view.picture, amount, math.inf)
        tried.append((view.picture, amount))
    best = max((amount for _, amount in tried), default=0)
    near_best = (_Choice(*pair, best) for pair in tried if pair[1] >= ENOUGH_SHARE * best)
    return next(near_best, _Choice(None, 0, 0))
