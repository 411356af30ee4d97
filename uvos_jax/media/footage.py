"""Sources of frames: what they have in common, picture files, and pictures in memory."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image, ImageOps

from uvos_jax.errors import InputError
from uvos_jax.media import bit_depth
from uvos_jax.media.colour_profiles import in_srgb
from uvos_jax.media.pictures import alpha_of, check_size, pages, read_frame_and_alpha
from uvos_jax.runtime.threads import map_ahead

DEFAULT_RATE = Fraction(25)  # frames a second, for frames that carry no times

Picture = np.ndarray | Image.Image


class Frame(NamedTuple):
    name: str  # of its result, without a suffix
    pixels: np.ndarray  # upright uint8 RGB
    time: Fraction  # seconds from the start of the footage
    duration: Fraction
    alpha: np.ndarray | None = None  # uint8 [H, W]; None if all is opaque


class Footage(Protocol):
    path: Path | str  # a stream has only a label
    files: Sequence[Path]  # all that are read
    start: Fraction  # the input's own time, from which the frames' times count
    rate: Fraction
    time_base: Fraction
    length: int | None  # an estimate, for progress bars
    is_stream: bool  # it can be read only once

    def __iter__(self) -> Iterator[Frame]: ...


class Pictures:
    """Picture files as footage."""

    is_stream = False

    def __init__(
        self, path: Path, files: Sequence[Path], rate: Fraction = DEFAULT_RATE, skipped: int = 0
    ) -> None:
        self.path: Path | str = path
        self.files, self.rate, self.time_base, self.start = files, rate, 1 / rate, skipped / rate
        self.length: int | None = len(files)

    def __iter__(self) -> Iterator[Frame]:
        first = None
        for index, (pixels, alpha) in enumerate(map_ahead(read_frame_and_alpha, self.files)):
            file, first = self.files[index], first or pixels.shape
            check_same_size(file, pixels.shape, first)
            yield Frame(file.stem, pixels, index * self.time_base, self.time_base, alpha)


def frames_of_arrays(source: Picture | Iterable[Picture]) -> Iterator[Frame]:
    """A program's own arrays or PIL images: one, or any number."""
    first = None
    for index, picture in enumerate(_pictures(source)):
        label = f"frame {index}"
        if isinstance(picture, Image.Image):
            pixels, alpha = _of_image(label, picture)
        else:
            pixels, alpha = np.array(picture, order="C"), None  # cameras reuse their buffers
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise InputError(
                f"{label}: need uint8 RGB [H, W, 3], not {pixels.dtype} {pixels.shape}"
            )
        check_size(label, *pixels.shape[:2])
        check_same_size(label, pixels.shape, first := first or pixels.shape)
        yield Frame(f"{index:05d}", pixels, index / DEFAULT_RATE, 1 / DEFAULT_RATE, alpha)


def _pictures(source: Any) -> Iterator[Picture]:
    if isinstance(source, Image.Image):
        for page in pages(source):
            source.seek(page)
            yield source
    else:
        yield from [source] if getattr(source, "ndim", None) in (2, 3) else source


def _of_image(label: str, image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    check_size(label, image.height, image.width)
    if image.mode[0] in "IF":
        samples = np.asarray(image)
        image = bit_depth.narrowed(image, samples, bit_depth.white_level(label, [samples]))
    else:
        image = ImageOps.exif_transpose(image)
    return np.asarray(in_srgb(image)), alpha_of(image)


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
