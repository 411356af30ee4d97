"""Sources of frames: what they have in common, and folders of pictures."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from uvos_jax.errors import InputError
from uvos_jax.media.pictures import (
    check_size,
    read_frame_and_alpha,
)
from uvos_jax.runtime.threads import map_ahead

DEFAULT_RATE = Fraction(25)  # frames a second, for frames that carry no times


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
