"""Interlaced video, shown as the first field of each frame."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice

from uvos_jax.media.decoding import Timed
from uvos_jax.media.filters import FrameKind, filter_chain, pass_through

_TALLEST = 1088  # no interlaced format has more rows
_INSPECTED = 8  # frames
# How much better one order of the fields must fit than the other. On DAVIS, progressive frames
# stay under 1.02, and the same frames woven into fields reach 1.12 or more.
_COMBING = 1.15


def deinterlace(frames: Iterable[Timed], live: bool = False) -> Iterator[Timed]:
    """One frame for each. Progressive ones stay as they are. With `live`, only flags count."""
    for kind, alike in groupby(frames, lambda timed: FrameKind.of(timed.frame)):
        yield from _deinterlace_alike(kind, alike, live)


def _deinterlace_alike(kind: FrameKind, frames: Iterator[Timed], live: bool) -> Iterator[Timed]:
    if kind.height < 8 or kind.width < 8:  # too small for the filters
        return frames
    head = deque(islice(frames, _INSPECTED if kind.height <= _TALLEST and not live else 0))
    is_flagged = any(timed.frame.interlaced_frame for timed in head)
    order = None if is_flagged else _unflagged_order(kind, head)
    frames = chain((head.popleft() for _ in range(len(head))), frames)
    if order:
        return _filtered(kind, frames, f"parity={order}:deint=all")
    return _from_first_flag(kind, frames)


def _from_first_flag(kind: FrameKind, frames: Iterator[Timed]) -> Iterator[Timed]:
    for timed in frames:
        if timed.frame.interlaced_frame:
            yield from _filtered(kind, chain([timed], frames), "deint=interlaced")
        else:
            yield timed


def _filtered(kind: FrameKind, frames: Iterator[Timed], options: str) -> Iterator[Timed]:
    graph = filter_chain(kind, f"bwdif=mode=send_frame:{options}")
    waiting: deque[Timed] = deque()
    for timed in chain(frames, [None]):
        waiting += [timed] if timed else []
        for frame in pass_through(graph, timed.frame if timed else None):
            yield waiting.popleft()._replace(frame=frame)


def _unflagged_order(kind: FrameKind, frames: Iterable[Timed]) -> str | None:
    """Converters often keep the fields and lose the flag. Most frames must agree on the order."""
    graph = filter_chain(kind, f"idet=intl_thres={_COMBING}")
    verdicts = Counter(
        frame.metadata["lavfi.idet.single.current_frame"]
        for timed in frames
        for frame in pass_through(graph, timed.frame)
    )
    agreed = max(2, verdicts.total() * 2 / 3)
    return next((order for order in ("tff", "bff") if verdicts[order] >= agreed), None)
