"""Overlapping work that releases the GIL: decoding, optical flow, the network, encoding."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """The cores that this process may run on, which a cluster scheduler can restrict."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_count(most: int = 16) -> int:
    """One for each core, up to where more would only hold more frames in memory."""
    return min(usable_cores(), most)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """A lazy, ordered `map` in threads, which holds one item for each of them and one more.

    With 0 threads it reads nothing ahead.
    """
    if threads == 0:
        yield from map(function, items)
        return
    threads = threads or worker_count()
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def map_batches(
    function: Callable[[list[Item]], Iterable[Result]],
    items: Iterable[Item],
    size: int,
    threads: int | None = None,
) -> Iterator[Result]:
    """`map_ahead` for a function of up to `size` items, which gives one result for each."""
    remaining = iter(items)
    batches = iter(lambda: list(islice(remaining, size)), [])
    for results in map_ahead(function, batches, threads):
        yield from results
