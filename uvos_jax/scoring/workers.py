"""Scoring in processes. Its steps are too short for threads, which would queue for the GIL."""

import math
import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence

from uvos_jax.runtime.allocator import keep_freed_memory
from uvos_jax.runtime.threads import map_ahead, worker_count

ITEMS_PER_PROCESS = 150  # with fewer, starting one takes longer than it saves
CHUNKS_PER_PROCESS = 16
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """An ordered `map`. Little work, or a caller that may not have children, gets threads."""
    count = min(worker_count(), len(items) // ITEMS_PER_PROCESS)
    if count < 2 or multiprocessing.current_process().daemon:
        yield from map_ahead(function, items)
        return
    import loky  # unlike multiprocessing, it neither forks nor runs the caller's script again

    pool = loky.ProcessPoolExecutor(count, initializer=_start_worker, env=_ONE_THREAD)
    try:
        chunk = math.ceil(len(items) / (count * CHUNKS_PER_PROCESS))
        yield from pool.map(function, items, chunksize=chunk)
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    keep_freed_memory()
