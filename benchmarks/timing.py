"""Timing, and the rows that the benchmarks print."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Row(NamedTuple):
    work: str
    ours: float  # seconds
    baseline: float | None = None
    note: str = ""

    def __str__(self) -> str:
        against = (
            f"{1e3 * self.baseline:10.2f} {self.baseline / self.ours:6.2f}x"
            if self.baseline
            else ""
        )
        return f"{self.work:52} {1e3 * self.ours:10.2f} {against:18}  {self.note}".rstrip()


HEADING = f"{'':52} {'ours, ms':>10} {'theirs, ms':>10} {'ratio':>7}"


def race(*runs: Callable[[], Any], repeats: int = 5, warm_ups: int = 1) -> list[float]:
    """Each one's median seconds. They take turns, so a busy machine slows them alike.

    A run must wait for its own result.
    """
    rounds = []
    for _ in range(warm_ups + repeats):
        marks = [time.perf_counter()]
        for run in runs:
            run()
            marks.append(time.perf_counter())
        rounds.append(np.diff(marks))
    return [float(statistics.median(times)) for times in zip(*rounds[warm_ups:], strict=True)]


def queued(launch: Callable[[], Any], wait: Callable[[Any], Any], count: int) -> Callable[[], Any]:
    """`count` launches and one wait, as a device is used in a loop."""

    def run() -> None:
        for _ in range(count):
            result = launch()
        wait(result)

    return run


def require_agreement(work: str, ours: Any, theirs: Any, tolerance: float) -> str:
    """Stop unless the mean difference is within `tolerance` of the mean size. Returns a note."""
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    difference = np.abs(ours - theirs).mean() / np.abs(theirs).mean()
    if not difference <= tolerance:
        raise SystemExit(f"{work}: the results differ by {difference:.2g}, so no time is reported")
    return f"results within {difference:.0e}"
