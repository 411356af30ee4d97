"""Reading video as a player shows it."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import chain, takewhile
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Interpolation
from PIL import Image

from uvos_jax.errors import InputError
from uvos_jax.media import bit_depth
from uvos_jax.media.colour_profiles import in_srgb
from uvos_jax.media.colour_tags import assume_matrix, needs_mapping, to_standard_colours
from uvos_jax.media.container import damaged, open_container, picture_stream, seconds
from uvos_jax.media.damage import has_zeroed_tail, is_damaged
from uvos_jax.media.decoding import Decoder, Timed
from uvos_jax.media.footage import DEFAULT_RATE, Frame
from uvos_jax.media.interlacing import deinterlace
from uvos_jax.media.pictures import check_size
from uvos_jax.runtime.threads import map_ahead, worker_count

_ACCURATE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_RAW_16_BITS = ("gray16", "rgb48", "gbrp16")  # in which cameras store 10 or 12

_Shown = tuple[np.ndarray, np.ndarray | None]  # RGB and alpha


class Video:
    """The frames from `start` up to `end`, in seconds from the start of the file."""

    is_stream = False

    def __init__(
        self, path: Path, start: Fraction = Fraction(0), end: Fraction | None = None
    ) -> None:
        self.path: Path | str = path
        self.start, self.end = start, end
        self.files: Sequence[Path] = [path]
        self._live, self._threads = False, worker_count(8)
        if is_damaged(path):
            raise damaged(path)
        with open_container(path) as container:
            if has_zeroed_tail(path, container.format.name):
                raise damaged(path)
            self._describe(container)

    def _describe(self, container: InputContainer) -> None:
        stream = picture_stream(self.path, container)
        check_size(self.path, stream.codec_context.height, stream.codec_context.width)
        self.rate = Fraction(str(stream.guessed_rate or stream.average_rate or DEFAULT_RATE))
        self.time_base = seconds(stream, 1) or 1 / self.rate
        self.origin = min(seconds(s, s.start_time) for s in (stream, *container.streams.audio))
        duration = Fraction(container.duration or 0, av.time_base)
        span = min(duration, duration if self.end is None else self.end) - self.start
        self.length = round(span * (stream.average_rate or self.rate)) if span > 0 else None
        self._pixel_aspect = Fraction(str(stream.sample_aspect_ratio or 1))
        self._is_avi = container.format.name == "avi"
        self._decoder = Decoder(self.path, self.origin, self.rate)

    def __iter__(self) -> Iterator[Frame]:
        decoded = deinterlace(self._from_just_before_start(), self._live)
        before_end = takewhile(lambda timed: self.end is None or timed.time < self.end, decoded)
        chosen = (timed for timed in before_end if timed.time >= self.start)
        if not (first := next(chosen, None)):
            cause = "lies between the start and the end" if self.start or self.end else "decodes"
            raise InputError(f"{self.path}: no frame {cause}")
        show = self._display(first.frame)

        def convert(numbered: tuple[int, Timed]) -> Frame:
            index, (frame, time, duration) = numbered
            pixels, alpha = show(frame)
            return Frame(f"{index:05d}", pixels, time - self.start, duration, alpha)

        yield from map_ahead(convert, enumerate(chain([first], chosen)), self._threads)

    def _decoded(self) -> Iterator[Timed]:
        return self._decoder.frames(self.start)

    def _from_just_before_start(self) -> Iterator[Timed]:
        """Deinterlacing looks one frame back."""
        before: list[Timed] = []
        for timed in self._decoded():
            assume_matrix(timed.frame)
            if timed.time < self.start:
                before = [timed]
            else:
                yield from (*before, timed)
                before = []

    def _display(self, first: av.VideoFrame) -> Callable[[av.VideoFrame], _Shown]:
        """Gives square pixels, quarter turns and a front camera's mirroring, at `first`'s size."""
        width, height = round(first.width * self._pixel_aspect), first.height
        check_size(self.path, height, width)
        matrix, profile = map(first.side_data.get, ("DISPLAYMATRIX", "ICC_PROFILE"))
        a, b, _, c, d = (
            np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        )
        turned = abs(b) > abs(a)
        down, across = (-1 if entry < 0 else 1 for entry in ((b, c) if turned else (d, a)))
        is_mapped = needs_mapping(first.color_primaries, first.color_trc)
        icc = bytes(profile) if profile and not is_mapped else None
        is_raw = first.format.name.startswith(_RAW_16_BITS) and not is_mapped
        white = self._white_level(first) if is_raw else bit_depth.FULL

        def upright(frame: av.VideoFrame, layout: str) -> np.ndarray:
            scaled = frame.reformat(width, height, layout, interpolation=_ACCURATE, threads=1)
            pixels = scaled.to_ndarray().swapaxes(0, 1) if turned else scaled.to_ndarray()
            return np.ascontiguousarray(pixels[::down, ::across])

        def show(frame: av.VideoFrame) -> _Shown:
            if white == bit_depth.FULL:
                pixels = upright(to_standard_colours(frame), "rgb24")
            else:
                pixels = bit_depth.to_8_bits(upright(frame, "rgb48le"), white)
            if icc:
                image = Image.fromarray(pixels)
                image.info["icc_profile"] = icc
                pixels = np.asarray(in_srgb(image))
            if not (frame.format.has_palette or any(c.is_alpha for c in frame.format.components)):
                return pixels, None
            alpha = upright(frame, "rgba")[..., 3]
            # Screen recorders leave the fourth byte of a 32-bit AVI at zero.
            is_unused = alpha.min() == 255 or (self._is_avi and not alpha.any())
            return pixels, None if is_unused else np.ascontiguousarray(alpha)

        return show

    def _white_level(self, first: av.VideoFrame) -> float:
        frames = (timed.frame.to_ndarray(format="rgb48le") for timed in self._decoder.frames())
        return bit_depth.white_level(self.path, frames)
