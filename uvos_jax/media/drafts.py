"""The hidden draft of a result. It outlives a stopped or killed run, for a later one to go on."""

import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from uvos_jax.errors import InputError
from uvos_jax.media.marks import stamp_of
from uvos_jax.media.results import FOLDER, LINES, Output
from uvos_jax.storage import free_name, naming_full_disk, stamps, visible_entries


class Draft:
    """`path` is written to. `stamp` tells the job from one with another input or other settings."""

    def __init__(self, home: Path, output: Output, stamp: str) -> None:
        self.output, self.stamp = output, stamp
        self.path = home / f"draft{output.kind}"
        self._note = home / "stamp"  # it is there only while the draft can be continued

    @property
    def stopped_job(self) -> str:
        """The stamp of the run that left work here, if any did."""
        holds_work = self._note.is_file() and self.holds_frames
        return self._note.read_text("ascii", "replace") if holds_work else ""

    @property
    def holds_frames(self) -> bool:
        return any(size for size, _ in stamps(self.path).values())

    def start(self, *, can_resume: bool) -> None:
        self.give_up()
        if self.path.is_dir():
            shutil.rmtree(self.path)
        self.path.unlink(missing_ok=True)
        if self.output.kind == FOLDER:
            self.path.mkdir()
        if can_resume and self.output.kind in (FOLDER, LINES):
            self._note.write_text(self.stamp)

    def give_up(self) -> None:
        self._note.unlink(missing_ok=True)

    def whole_frames(self) -> set[str]:
        """The names of the frames that are written. What a kill has cut short is removed."""
        if self.output.kind == LINES:
            return _whole_lines(self.path)
        for file in visible_entries(self.path):
            if stamp_of(file) != self.stamp:
                file.unlink()
        return {file.stem for file in visible_entries(self.path)}

    def set_aside(self) -> Path:
        """Show an unfinished draft under a name of its own."""
        return self.path.rename(
            free_name(self.path.parent.with_name(self.output.path.name), "partial")
        )


@contextmanager
def draft_of(output: Output, stamp: str) -> Iterator[Draft]:
    """Only one run has it at a time. It is removed unless it holds work that can be continued."""
    target = output.path.resolve()
    name = f".partial-{zlib.crc32(os.fsencode(target.name)):08x}"
    # A folder that exists stays in place: it may be a mount point, or a shell's directory.
    is_inside = target.is_dir() and not target.with_name(name).exists()
    home = target / name if is_inside else target.with_name(name)
    with naming_full_disk(target):
        if home.is_symlink():
            raise InputError(f"{home}: the draft of {output.path} goes there; remove this link")
        home.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(home / "lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"{output.path}: another run is writing it") from None
        draft = Draft(home, output, stamp)
        try:
            with lock:
                yield draft
        finally:
            if not draft.stopped_job:
                shutil.rmtree(home, ignore_errors=True)


def _whole_lines(path: Path) -> set[str]:
    names, length = set(), 0
    with path.open("r+b") as file:
        for line in file:
            try:
                names.add(json.loads(line[: line.index(b"\n")])["frame"])
            except ValueError:
                break
            length += len(line)
        file.truncate(length)
    return names
