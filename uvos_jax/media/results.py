"""Keeping results from overwriting anything but earlier results."""

from collections.abc import Sequence
from pathlib import Path

from uvos_jax.errors import InputError
from uvos_jax.media.pictures import SIGNATURE, open_picture
from uvos_jax.storage import visible_entries

VIDEO_SUFFIXES = (".mkv", ".mov", ".mp4", ".webm")
_SYSTEM_FILES = ("Thumbs.db", "desktop.ini")


def claim_outputs(
    outputs: Sequence[Path], inputs: Sequence[Path], overwrite: bool, depth: int = 1
) -> None:
    """Refuse outputs that clash with an input, with each other or with files already there.

    A result that is a folder has its PNGs at most `depth` folders down.
    """
    taken = {path.resolve(): f"the input {path}" for path in inputs}
    for output in outputs:
        resolved = output.resolve()
        for other, label in taken.items():
            if other.is_relative_to(resolved):
                raise InputError(f"{output}: writing there would overwrite {label}")
        taken[resolved] = "another result of this command"

        if output.exists() and output.is_dir() == is_video_path(output):
            raise InputError(
                f"{output}: it is a {'folder' if output.is_dir() else 'file'}; choose another name"
            )
        if output.is_file() or visible_entries(output):
            if foreign := _foreign_file(output, depth):
                raise InputError(
                    f"{foreign}: this is no result of uvos for {output}; choose another output"
                )
            if not overwrite:
                raise InputError(f"{output}: an earlier result is there; --overwrite replaces it")


def is_video_path(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _foreign_file(path: Path, depth: int) -> Path | None:
    """The first thing at or under `path` that is not part of one signed result."""
    if path.is_dir():
        inside = (
            e if is_video_path(e) else _foreign_file(e, depth - 1) for e in visible_entries(path)
        )
        return next(filter(None, inside), None) if depth else path
    try:
        if is_video_path(path):
            from uvos_jax.media.video import open_container

            with open_container(path) as container:
                tags = {key.lower(): value for key, value in container.metadata.items()}
            return None if tags.get("comment") == SIGNATURE else path
        if path.suffix == ".png":
            with open_picture(path) as image:
                return None if image.info.get("Software") == SIGNATURE else path
    except InputError:
        return path
    return None if path.name in _SYSTEM_FILES else path
