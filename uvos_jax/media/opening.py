"""Choosing the reader for an input."""

import math
import os
from fractions import Fraction
from pathlib import Path

from uvos_jax.errors import InputError
from uvos_jax.media.addresses import is_stream
from uvos_jax.media.footage import DEFAULT_RATE, Footage, Pictures
from uvos_jax.media.pictures import (
    SUFFIXES,
    list_pictures,
    open_picture,
    pages,
)

_LATEST_START = 10**9  # seconds; later ones overflow a file's clock


def check_span(start: float, end: float | None) -> None:
    if not 0 <= start < (math.inf if end is None else end):
        raise InputError(f"the start ({start}) must be at least 0, and before the end ({end})")


def open_footage(
    source: str | os.PathLike[str],
    start: float = 0,
    end: float | None = None,
    rate: Fraction = DEFAULT_RATE,
    live: bool = False,
) -> Footage:
    """A video, a stream, an animation, a folder or a picture, from `start` up to `end` seconds.

    With `live`, a stream gives each frame as soon as it has arrived.
    """
    check_span(start, end)
    if start > _LATEST_START:
        raise InputError(f"no frame lies between the start ({start}) and the end")
    # Through text, so that 0.12 is exactly the time of a frame at 25 a second.
    first, last = Fraction(str(start)), None if end in (None, math.inf) else Fraction(str(end))
    if is_stream(source):
        from uvos_jax.media.stream import Stream

        return Stream(os.fspath(source), first, last, live)
    if not (path := Path(source)).exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and path.suffix.lower() not in SUFFIXES:
        from uvos_jax.media.video import Video  # folders need not wait for PyAV

        return Video(path, first, last)
    if path.is_file() and _is_animated(path):
        from uvos_jax.media.animation import Animation

        return Animation(path, first, last, rate)

    files = list(list_pictures(path).values()) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: the folder holds no pictures ({' '.join(SUFFIXES)})")
    chosen = [f for i, f in enumerate(files) if first <= i / rate and (not last or i / rate < last)]
    if not chosen:
        raise InputError(f"{path}: no frame lies between the start and the end")
    return Pictures(path, chosen, rate, skipped=files.index(chosen[0]))


def _is_animated(path: Path) -> bool:
    with open_picture(path) as image:
        return len(pages(image)) > 1
