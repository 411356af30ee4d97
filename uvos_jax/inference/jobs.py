"""A job: one input segmented into one result, from its start or from where it was stopped."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from uvos_jax.errors import InputError
from uvos_jax.inference import stamps
from uvos_jax.inference.result import Result
from uvos_jax.inference.segmenter import Segmenter
from uvos_jax.inference.writing import Look, Writer
from uvos_jax.media.drafts import Draft, draft_of
from uvos_jax.media.footage import Footage, Frame
from uvos_jax.media.results import Output
from uvos_jax.progress import track


class Tally(NamedTuple):
    written: int  # frames; 0 with nothing kept, if the result was finished already
    kept: int = 0  # from a stopped run


class Runner:
    """Runs jobs that share their settings. `span` holds the options that chose their frames."""

    def __init__(
        self,
        segmenter: Segmenter,
        look: Look,
        *,
        resume: bool = False,
        overwrite: bool = False,
        **span: Any,
    ) -> None:
        self._segmenter, self._look = segmenter, look
        self._resume, self._overwrite = resume, overwrite
        behind = look.background
        self._settings = stamps.settings_of(segmenter) | span | asdict(look.cleanup)
        self._settings["mode"] = look.mode
        self._settings["background"] = behind and (
            stamps.digest(behind.files) if behind.files else behind.name
        )

    def print(self, footage: Footage, **first_fields: str) -> Tally:
        """JSON lines, on standard output."""
        results = self._results(footage, footage, set())
        return Tally(self._writer(footage).lines(results, sys.stdout, **first_fields))

    def write(self, footage: Footage, output: Output) -> Tally:
        """An exception has a note that says what became of the frames done so far."""
        stamp = stamps.stamp_for(footage, self._settings)
        with draft_of(output, stamp) as draft:
            made_by = {draft.stopped_job} - {""} or output.made_by
            if self._resume and made_by == {stamp}:
                if not draft.stopped_job:
                    return Tally(0)
                kept = draft.whole_frames()
            elif self._resume and made_by and not self._overwrite:
                raise InputError(
                    f"{output.path}: it was {'begun' if draft.stopped_job else 'made'} "
                    f"{stamps.differences(stamp, made_by)}; --overwrite starts it afresh"
                )
            else:
                kept = set()
                draft.start(can_resume=not footage.is_stream)
            try:
                results = self._results(footage, _giving_up_if_bad(footage, draft), kept)
                written = self._writer(footage, stamp).write(results, draft.path, output.kind)
            except BaseException as error:
                if draft.stopped_job:
                    error.add_note(f"{output.path}: run the command with --resume to continue it")
                elif footage.is_stream and draft.holds_frames:  # it cannot be read again
                    error.add_note(f"{output.path}: the frames so far are in {draft.set_aside()}")
                raise
            output.publish(draft.path, stamp)
            draft.give_up()
        return Tally(written, len(kept))

    def _writer(self, footage: Footage, stamp: str = "") -> Writer:
        settings = self._segmenter.settings
        return Writer(
            footage, self._look, stamp, footage.is_stream and settings.per_frame, settings.fast
        )

    def _results(
        self, footage: Footage, frames: Iterable[Frame], kept: set[str]
    ) -> Iterator[Result]:
        wanted = _AllBut(kept) if kept else None
        results = self._segmenter.results(frames, wanted, live=footage.is_stream)
        total = footage.length and footage.length - len(kept)
        return track(results, Path(footage.path).name, total, "frames")


@dataclass(frozen=True)
class _AllBut:
    names: set[str]

    def __contains__(self, name: object) -> bool:
        return name not in self.names


def _giving_up_if_bad(footage: Footage, draft: Draft) -> Iterator[Frame]:
    """A damaged input would fail at the same place again."""
    try:
        yield from footage
    except InputError:
        draft.give_up()
        raise
