"""Keeping results from overwriting anything but earlier results."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uvos_jax.errors import InputError
from uvos_jax.media import marks
from uvos_jax.media.pictures import encode_png, open_picture
from uvos_jax.storage import Stamps, free_name, staged_over, stamps, visible_entries

VIDEO_SUFFIXES = (".mkv", ".mov", ".mp4", ".webm")
_SYSTEM_FILES = ("Thumbs.db", "desktop.ini")


class Output(NamedTuple):
    """A place for a result, and the files there that it may replace."""

    path: Path
    earlier: Stamps
    is_unproven: bool = False  # an old version's video, which nothing shows to be unedited

    @contextmanager
    def staged(self) -> Iterator[Path]:
        target = self.path.resolve()
        with staged_over(target, self.earlier) as draft:
            yield draft
            if self.is_unproven and stamps(target) == self.earlier:
                target.rename(free_name(target, "old"))


def claim_outputs(
    outputs: Sequence[Path], inputs: Iterable[Path], overwrite: bool, depth: int = 1
) -> list[Output]:
    """Refuse outputs that clash with an input, with each other or with files already there.

    A result that is a folder has its PNGs at most `depth` folders down.
    """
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
    return [_claim(output, overwrite, depth) for output in outputs]


def is_video_path(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _claim(output: Path, overwrite: bool, depth: int) -> Output:
    if output.exists() and output.is_dir() == is_video_path(output):
        raise InputError(
            f"{output}: it is a {'folder' if output.is_dir() else 'file'}; choose another name"
        )
    earlier = stamps(output.resolve())  # before the files are read, so that no change is missed
    is_unproven = output.is_file() and _has_old_mark(output)
    if output.is_file():
        foreign = None if is_unproven or marks.is_marked_video(output) else output
    else:
        foreign = next(_foreign_files(output, depth), None)
    if foreign:
        raise InputError(
            f"{foreign}: this is no result of uvos for {output}, or it has been changed since; "
            "choose another output"
        )
    if earlier and not overwrite:
        raise InputError(f"{output}: an earlier result is there; --overwrite replaces it")
    return Output(output, earlier, is_unproven)


def _foreign_files(folder: Path, depth: int) -> Iterator[Path]:
    """What in `folder` is not part of one result as it was written."""
    for entry in visible_entries(folder):
        if entry.is_symlink():
            yield entry
        elif entry.is_dir():
            yield from _foreign_files(entry, depth - 1) if depth > 1 else [entry]
        elif entry.name not in _SYSTEM_FILES and not (entry.suffix == ".png" and _is_ours(entry)):
            yield entry


def _is_ours(png: Path) -> bool:
    """With the old mark, which has no checksum, its pixels must give the same file again."""
    content = png.read_bytes()
    if marks.is_marked_png(content):
        return True
    with suppress(InputError), open_picture(png) as image:
        if image.info.get("Software") == marks.NAME:
            return content == marks.marked_png(encode_png(np.asarray(image)), with_checksum=False)
    return False


def _has_old_mark(video: Path) -> bool:
    """FFmpeg's command copies the mark to a new encoding, but also names its encoder."""
    from uvos_jax.media.container import open_container

    with suppress(InputError), open_container(video) as container:
        tags = {key.lower(): value for key, value in container.metadata.items()}
        of_streams = {key.lower() for stream in container.streams for key in stream.metadata}
        return tags.get("comment") == marks.NAME and "encoder" not in of_streams
    return False
