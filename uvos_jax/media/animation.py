"""Animated PNG, WebP and AVIF files, and TIFFs of several pages, as footage."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from uvos_jax.errors import InputError
from uvos_jax.media import bit_depth
from uvos_jax.media.colour_profiles import in_srgb
from uvos_jax.media.footage import Frame, check_same_size
from uvos_jax.media.pictures import alpha_of, check_size, open_picture, pages


class Animation:
    """The frames from `start` up to `end`. Those that state no duration follow at `rate`."""

    is_stream = False

    def __init__(self, path: Path, start: Fraction, end: Fraction | None, rate: Fraction) -> None:
        self.path: Path | str = path
        self._file, self.start, self.end, self.rate = path, start, end, rate
        self.files: Sequence[Path] = [path]
        with open_picture(path) as image:
            self._pages = pages(image)
            self.length: int | None = None if start or end else len(self._pages)
            self._untimed = self.time_base = 1 / rate
            if image.format != "TIFF":
                image.seek(self._pages[0])
                self.rate, self.time_base = 1 / self._duration(image), Fraction(1, 90000)

    def __iter__(self) -> Iterator[Frame]:
        count, time, first = 0, Fraction(0), None
        white, content = None, b""
        with open_picture(self._file) as image:
            for page in self._pages:
                if self.end is not None and time >= self.end:
                    break
                image.seek(page)
                check_size(self.path, image.height, image.width)
                # Only Pillow composes an animated PNG's frames, and it narrows colour itself.
                if bit_depth.is_deep(image) and (image.format == "TIFF" or image.mode[0] == "I"):
                    content = content or self._file.read_bytes()
                    white = white or bit_depth.white_level(self.path, self._deep_pages(content))
                    samples = bit_depth.deep_samples(image, content)
                    picture = bit_depth.narrowed(image, samples, white)
                else:
                    picture = ImageOps.exif_transpose(image)
                duration = self._duration(image)
                if time >= self.start:
                    pixels = np.asarray(in_srgb(picture))
                    first = first or pixels.shape
                    check_same_size(f"{self.path}, page {page + 1}", pixels.shape, first)
                    name, shown = f"{count:05d}", time - self.start
                    yield Frame(name, pixels, shown, duration, alpha_of(picture))
                    count += 1
                time += duration
        if not count:
            raise InputError(f"{self.path}: no frame lies between the start and the end")

    def _duration(self, image: Image.Image) -> Fraction:
        image.load()  # WebP gives it only then
        milliseconds = Fraction(image.info.get("duration") or 0).limit_denominator(1001)
        return milliseconds / 1000 or self._untimed

    def _deep_pages(self, content: bytes) -> Iterator[np.ndarray]:
        with open_picture(self._file) as image:
            for page in self._pages:
                image.seek(page)
                if bit_depth.is_deep(image):
                    yield bit_depth.deep_samples(image, content)
