"""Progress: a bar on a terminal, and a plain line now and then in a log."""

import sys
from collections.abc import Iterable, Iterator
from datetime import timedelta
from time import monotonic

FIRST_PAUSE, LONGEST_PAUSE = 5, 60  # seconds between lines; each pause is twice the last


def track[Item](items: Iterable[Item], label: str, total: int | None, unit: str) -> Iterator[Item]:
    """Yield `items` while showing their count, their speed and the time left."""
    return (_with_bar if sys.stderr.isatty() else _with_lines)(items, label, total, unit)


def _with_lines[Item](
    items: Iterable[Item], label: str, total: int | None, unit: str
) -> Iterator[Item]:
    since, counted, pause = 0.0, 1, FIRST_PAUSE
    for count, item in enumerate(items, 1):
        yield item
        now = monotonic()
        if count == 1:  # its time, with any compiling, says nothing of the others'
            since = now
        elif now >= since + pause:
            speed = (count - counted) / (now - since)
            line = f"{count} {unit}, {speed:.1f} {unit}/s"
            if total and count <= total:  # it can be an estimate
                left = timedelta(seconds=round((total - count) / speed))
                line = f"{count} of {total} {unit}, {speed:.1f} {unit}/s, {left} left"
            print(f"{label}: {line}", file=sys.stderr, flush=True)
            since, counted, pause = now, count, min(2 * pause, LONGEST_PAUSE)


def _with_bar[Item](
    items: Iterable[Item], label: str, total: int | None, unit: str
) -> Iterator[Item]:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    with bar:
        task = bar.add_task(label, total=total, rate="")
        for item in items:
            yield item
            speed = bar.tasks[0].speed
            bar.update(task, advance=1, rate=f"{speed:.1f} {unit}/s" if speed else "")
