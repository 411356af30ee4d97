"""Which frames are judged, and which picture each one's flow points to.

The networks find a subject by its motion. So a frame that shows nothing new is not judged, and
any other is paired with the nearest picture of its shot that differs enough.
"""

import math
from collections import deque
from collections.abc import Container, Iterable, Iterator
from itertools import chain, islice, pairwise, takewhile, zip_longest
from typing import NamedTuple

import numpy as np

from uvos_jax.cues.change import change, distance_moved, is_cut, is_unchanged
from uvos_jax.inference.job import Job
from uvos_jax.inference.look_ahead import LookAhead
from uvos_jax.runtime.threads import map_ahead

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


def pair_up(jobs: Iterable[Job], threads: int) -> Iterator[Job]:
    """Fill in each job's `after_cut`, `repeats`, `partner` and `following`."""
    shots = map_ahead(_mark_cut, pairwise(chain([None], jobs)), threads)
    stream = LookAhead(_mark_repeats(shots))
    earlier: deque[_View] = deque(maxlen=REACH)  # the nearest first
    best_seen = math.inf  # by the last judged frame, if a better partner may yet come into view
    for job in stream:
        if job.after_cut:
            earlier.clear()
        later = islice(_later(stream, LOOK_AHEAD), REACH)
        if not job.repeats:
            choice = _choose(job, later, earlier)
        elif best_seen < math.inf:
            # Late in a long freeze, motion comes into view that its first frame could not see.
            choice = _choose(job, later, ())
            job.repeats = ENOUGH_SHARE * choice.best_in_reach <= best_seen
        if not job.repeats:
            job.partner = choice.picture
            job.following = next((view.picture for view in _later(stream, MAX_LINK)), None)
            best_seen = choice.best_in_reach if job.following is None else math.inf
            step = change(job.thumbnail, earlier[0].thumbnail) if earlier else math.inf
            if step >= LEAST_STEP * choice.change:
                earlier.appendleft(_View(job.picture, job.thumbnail))
        yield job


def needed_for(jobs: Iterable[Job], wanted: Container[str], reach: int) -> Iterator[Job]:
    """The wanted jobs, and those that may bear on them through repeats, from any distance.

    None is linked to a frame that is left out.
    """

    def marked() -> Iterator[Job | None]:
        stream = LookAhead(jobs)
        recent_repeats: deque[bool] = deque(maxlen=reach + 2)
        for job in stream:
            recent_repeats.append(job.repeats)
            near_repeat = any(recent_repeats) or any(j.repeats for j in stream.peek(reach + 1))
            yield job if near_repeat or job.frame.name in wanted else None

    for job, following in pairwise(chain(marked(), [None])):
        if job:
            job.following = job.following if following else None
            yield job


def _mark_cut(neighbours: tuple[Job | None, Job | None]) -> Job:
    previous, job = neighbours
    assert job
    job.after_cut = previous is None or is_cut(previous.thumbnail, job.thumbnail)
    return job


def _mark_repeats(jobs: Iterable[Job]) -> Iterator[Job]:
    """Each is compared with the last new frame, so that slow drift adds up."""
    last_new = np.empty(0)
    for job in jobs:
        job.repeats = not job.after_cut and is_unchanged(last_new, job.thumbnail)
        if not job.repeats:
            last_new = job.thumbnail
        yield job


def _later(stream: LookAhead[Job], frames: int) -> Iterator[_View]:
    """The new pictures among the shot's next `frames`."""
    shot = takewhile(lambda job: not job.after_cut, stream.peek(frames))
    return (_View(job.picture, job.thumbnail) for job in shot if not job.repeats)


def _choose(job: Job, later: Iterable[_View], earlier: Iterable[_View]) -> _Choice:
    """The nearest that differs enough. Of two as near, it is the later."""
    tried = []
    for view in filter(None, chain.from_iterable(zip_longest(later, earlier))):
        amount = change(job.thumbnail, view.thumbnail)
        if (
            amount >= ENOUGH_CHANGE
            or distance_moved(job.thumbnail, view.thumbnail) >= ENOUGH_DISTANCE
        ):
            return _Choice(view.picture, amount, math.inf)
        tried.append((view.picture, amount))
    best = max((amount for _, amount in tried), default=0)
    near_best = (_Choice(*pair, best) for pair in tried if pair[1] >= ENOUGH_SHARE * best)
    return next(near_best, _Choice(None, 0, 0))
