"""Running the jobs of `uvos segment`. In a batch, one that fails does not stop the others."""

import errno
import sys
import traceback
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from uvos_jax.cli.destinations import Plan
from uvos_jax.errors import InputError, explain, refuse_all
from uvos_jax.media.addresses import label_of
from uvos_jax.media.footage import Footage
from uvos_jax.media.opening import open_footage
from uvos_jax.media.results import Output, claim, refuse_clashes
from uvos_jax.storage import FULL_DISK

if TYPE_CHECKING:
    from uvos_jax.inference.jobs import Runner, Tally


class Batch:
    """Making one refuses what can be refused before the slow start."""

    def __init__(self, plan: Plan, args: Namespace, other_inputs: list[Path]) -> None:
        self._plan = plan
        self._failures: dict[int, str] = {}
        self._footages: dict[int, Footage] = {}
        self._outputs: dict[int, Output] = {}
        for index, source in enumerate(plan.sources):
            with self._surviving(index):
                footage = open_footage(source, args.start, args.end, args.fps, args.per_frame)
                if args.resume and footage.is_stream:
                    raise InputError(
                        f"{footage.path}: a stream cannot be resumed, as it may have changed"
                    )
                self._footages[index] = footage
        files = [file for footage in self._footages.values() for file in footage.files]
        refuse_clashes(plan.paths, [*map(Path, plan.sources), *files, *other_inputs])
        # A command that may only lack --resume or --overwrite is refused whole. With --resume,
        # each place is looked at in its turn, as there may be very many finished ones.
        for index in self._footages if plan.paths and not args.resume else ():
            self._outputs[index] = claim(plan.paths[index], plan.kind, args.overwrite)
        if len(self._failures) == len(plan.sources):
            self._sum_up(0)

    def run(self, runner: Runner) -> None:
        finished_before = 0
        for index, footage in self._footages.items():
            if self._plan.is_batch:
                _log(f"[{index + 1}/{len(self._plan.sources)}] {footage.path}")
            with self._surviving(index):
                if self._plan.paths:
                    place = self._plan.paths[index], self._plan.kind
                    output = self._outputs.pop(index, None) or claim(*place, overwrite=True)
                    tally = runner.write(footage, output)
                    finished_before += not any(tally)
                    _report(output, tally)
                else:
                    runner.print(
                        footage, **{"input": str(footage.path)} if self._plan.is_batch else {}
                    )
        if self._plan.is_batch:
            self._sum_up(finished_before)

    def _sum_up(self, finished_before: int) -> None:
        total, failed = len(self._plan.sources), len(self._failures)
        summary = f"{total - failed} of {total} inputs are done"
        summary += f", {finished_before} of them by an earlier run" if finished_before else ""
        causes = [cause for _, cause in sorted(self._failures.items())]
        refuse_all(f"{summary}; {failed} failed:", causes, limit=None)
        _log(summary)

    @contextmanager
    def _surviving(self, index: int) -> Iterator[None]:
        """A full disk or a closed pipe would fail every later job too."""
        try:
            yield
        except Exception as error:
            if not self._plan.is_batch or getattr(error, "errno", None) in (
                *FULL_DISK,
                errno.EPIPE,
            ):
                raise
            if not isinstance(error, InputError | OSError):
                traceback.print_exc()
            label, cause = label_of(self._plan.sources[index]), explain(error)
            self._failures[index] = cause if cause.startswith(label) else f"{label}: {cause}"
            _log(f"uvos: {self._failures[index]}")


def _report(output: Output, tally: Tally) -> None:
    text = f"{sum(tally)} frames" if any(tally) else "finished already"
    text += f", {tally.kept} of them from the stopped run" if tally.kept else ""
    print(f"{output.path}: {text}", flush=True)
    if output.is_unproven:
        print(f"{output.path}: an earlier version's video is kept beside it, named with -old")


def _log(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
