"""Overlapping work that releases the GIL: decoding, optical flow, the network, encoding."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched


def usable_cores() -> int:
    """The cores that this process may run on, which a cluster scheduler can restrict."""
    return os.process_cpu_count() or 1


def worker_count(most: int = 16) -> int:
    """One for each core, up to where more would only hold more frames in memory."""
    return min(usable_cores(), most)


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """A lazy, ordered `map` in threads, which holds one item for each of them and one more.

    With 0 threads it reads nothing ahead.
    """
    if threads == 0:
        yield from map(function, items)
        return
    threads = threads or worker_count()
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items, buffersize=threads)


def map_batches[Item, Result](
    function: Callable[[list[Item]], Iterable[Result]],
    items: Iterable[Item],
    size: int,
    threads: int | None = None,
) -> Iterator[Result]:
    """`map_ahead` for a function of up to `size` items, which gives one result for each."""
    batches = map(list, batched(items, size, strict=False))
    for results in map_ahead(function, batches, threads):
        yield from results
