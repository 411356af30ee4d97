"""Keeping results from overwriting anything but earlier results."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uvos_jax.errors import InputError
from uvos_jax.media import marks
from uvos_jax.media.pictures import encode_png, open_picture
from uvos_jax.storage import Stamps, free_name, publish, staged_over, stamps, visible_entries

FOLDER = ""  # an output's kind is its suffix, or this
VIDEO_KINDS = (".mp4", ".mov", ".mkv", ".webm")
PICTURE_KINDS = (".png", ".jpg", ".jpeg")
LINES = ".jsonl"
_SYSTEM_FILES = ("Thumbs.db", "desktop.ini")


class Output(NamedTuple):
    """A place for a result, and the files there that it may replace."""

    path: Path
    kind: str
    earlier: Stamps
    made_by: frozenset[str]  # the stamps of the jobs that wrote them
    is_unproven: bool = False  # an old version's video, which nothing shows to be unedited

    @contextmanager
    def staged(self) -> Iterator[Path]:
        with staged_over(self.path, self.earlier) as draft:
            yield draft

    def publish(self, draft: Path, stamp: str) -> None:
        target = self.path.resolve()
        if self.is_unproven and stamps(target) == self.earlier:
            target.rename(free_name(target, "old"))
        if self.kind == LINES:
            marks.note_beside(target).write_text(marks.mark(stamp, marks.checksum_of(draft)))
        publish(draft, target, self.earlier)


def claim_outputs(
    folders: Sequence[Path], inputs: Iterable[Path], overwrite: bool, depth: int = 1
) -> list[Output]:
    refuse_clashes(folders, inputs)
    return [claim(folder, FOLDER, overwrite, depth) for folder in folders]


def refuse_clashes(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Refuse outputs that would overwrite an input or each other."""
    # Only an output that exists can hold an input, and a data set has many to resolve.
    at_risk = inputs if any(output.exists() for output in outputs) else ()
    taken: dict[Path, str] = {}  # with the folders above them

    def take(path: Path, label: str) -> None:
        while path not in taken:
            taken[path], path = label, path.parent

    for path in at_risk:
        take(path.resolve(), f"the input {path}")
    for output in outputs:
        if label := taken.get(output.resolve()):
            raise InputError(f"{output}: writing there would overwrite {label}")
        take(output.resolve(), "another result of this command")


def claim(output: Path, kind: str, overwrite: bool, depth: int = 1) -> Output:
    """Refuse a place that holds anything but an earlier result, and without `overwrite` that too.

    A result that is a folder has its PNGs at most `depth` folders down.
    """
    if output.exists() and output.is_dir() != (kind == FOLDER):
        raise InputError(
            f"{output}: it is a {'folder' if output.is_dir() else 'file'}; choose another name"
        )
    earlier = stamps(output.resolve())  # before the files are read, so that no change is missed
    is_unproven = kind in VIDEO_KINDS and output.is_file() and _has_old_mark(output)
    made_by = set()
    for file, stamp in [(output, "")] if is_unproven else _stamped_files(output, depth):
        if stamp is None:
            raise InputError(
                f"{file}: this is no result of uvos for {output}, or it has been changed since; "
                "choose another output"
            )
        made_by.add(stamp)
    if earlier and not overwrite:
        raise InputError(f"{output}: an earlier result is there; --overwrite replaces it")
    return Output(output, kind, earlier, frozenset(made_by), is_unproven)


def _stamped_files(output: Path, depth: int) -> Iterator[tuple[Path, str | None]]:
    """With None for what is not part of one result as it was written."""
    if output.exists() and not output.is_dir():
        yield output, _stamp_of(output.resolve()) if output.is_file() else None
    for entry in visible_entries(output):
        if entry.is_dir() and not entry.is_symlink() and depth > 1:
            yield from _stamped_files(entry, depth - 1)
        elif entry.name not in _SYSTEM_FILES:
            is_png = entry.suffix == ".png" and entry.is_file() and not entry.is_symlink()
            yield entry, _stamp_of(entry) if is_png else None


def _stamp_of(file: Path) -> str | None:
    """With the old mark, which has no checksum, a PNG's pixels must give the same file again."""
    if (stamp := marks.stamp_of(file)) is not None or file.suffix != ".png":
        return stamp
    with suppress(InputError), open_picture(file) as image:
        if image.info.get("Software") == marks.NAME:
            again = marks.marked_png(encode_png(np.asarray(image)), with_checksum=False)
            return "" if again == file.read_bytes() else None
    return None


def _has_old_mark(video: Path) -> bool:
    """FFmpeg's command copies the mark to a new encoding, but also names its encoder."""
    from uvos_jax.media.container import open_container

    with suppress(InputError), open_container(video) as container:
        tags = {key.lower(): value for key, value in container.metadata.items()}
        of_streams = {key.lower() for stream in container.streams for key in stream.metadata}
        return tags.get("comment") == marks.NAME and "encoder" not in of_streams
    return False
