"""Sources of frames: what they have in common, and folders of pictures."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from uvos_jax.errors import InputError
from uvos_jax.media.pictures import (
    SUFFIXES,
    check_size,
    list_pictures,
    open_picture,
    pages,
    read_frame_and_alpha,
)
from uvos_jax.runtime.threads import map_ahead

DEFAULT_RATE = Fraction(25)  # frames a second, for frames that carry no times
_LATEST_START = 10**9  # seconds; later ones overflow a file's clock


class Frame(NamedTuple):
    name: str  # of its result, without a suffix
    pixels: np.ndarray  # upright uint8 RGB
    time: Fraction  # seconds from the start of the footage
    duration: Fraction
    alpha: np.ndarray | None = None  # uint8 [H, W]; None if all is opaque


class Footage(Protocol):
    path: Path
    files: Sequence[Path]  # all that are read
    rate: Fraction
    time_base: Fraction
    length: int | None  # an estimate, for progress bars

    def __iter__(self) -> Iterator[Frame]: ...


def open_footage(
    path: Path, start: float = 0, end: float | None = None, rate: Fraction = DEFAULT_RATE
) -> Footage:
    """A video, an animation, a folder or one picture, from `start` up to `end`, in seconds."""
    if not 0 <= start < (math.inf if end is None else end):
        raise InputError(f"the start ({start}) must be at least 0, and before the end ({end})")
    if start > _LATEST_START:
        raise InputError(f"{path}: no frame lies between the start and the end")
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    # Through text, so that 0.12 is exactly the time of a frame at 25 a second.
    first, last = Fraction(str(start)), None if end in (None, math.inf) else Fraction(str(end))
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
    return Pictures(path, chosen, rate)


def _is_animated(path: Path) -> bool:
    with open_picture(path) as image:
        return len(pages(image)) > 1


class Pictures:
    """Picture files as footage."""

    def __init__(self, path: Path, files: Sequence[Path], rate: Fraction = DEFAULT_RATE) -> None:
        self.path, self.files, self.rate, self.time_base = path, files, rate, 1 / rate
        self.length: int | None = len(files)

    def __iter__(self) -> Iterator[Frame]:
        first = None
        for index, (pixels, alpha) in enumerate(map_ahead(read_frame_and_alpha, self.files)):
            file, first = self.files[index], first or pixels.shape
            check_same_size(file, pixels.shape, first)
            yield Frame(file.stem, pixels, index * self.time_base, self.time_base, alpha)


def frames_of_arrays(arrays: Iterable[np.ndarray]) -> Iterator[Frame]:
    """Number a program's own RGB arrays."""

    def checked(index: int, array: np.ndarray) -> tuple[str, np.ndarray]:
        label, pixels = f"frame {index}", np.array(array)  # a copy: cameras reuse their buffers
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise InputError(
                f"{label}: need uint8 RGB [H, W, 3], not {pixels.dtype} {pixels.shape}"
            )
        check_size(label, *pixels.shape[:2])
        return label, pixels

    for index, pixels in enumerate(same_size(checked(*item) for item in enumerate(arrays))):
        yield Frame(f"{index:05d}", pixels, index / DEFAULT_RATE, 1 / DEFAULT_RATE)


def same_size(labelled: Iterable[tuple[object, np.ndarray]]) -> Iterator[np.ndarray]:
    first = None
    for label, pixels in labelled:
        first = first or pixels.shape
        check_same_size(label, pixels.shape, first)
        yield pixels


def check_same_size(label: object, shape: tuple[int, ...], first: tuple[int, ...]) -> None:
    size, expected = (f"{width} x {height}" for height, width, *_ in (shape, first))
    if size != expected:
        raise InputError(f"{label}: its size, {size}, differs from earlier frames' {expected}")
