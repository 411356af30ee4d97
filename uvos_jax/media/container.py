"""Opening a video file, and finding its picture."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from uvos_jax.errors import InputError

_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")  # FFmpeg would draw a text file as a video
# PyAV 18 refuses a whole file over a title that is not UTF-8.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18") else {}


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """FFmpeg's errors inside the block become a refusal that names the file."""
    if not path.stat().st_size:
        raise InputError(f"{path}: the file is empty")
    try:
        # The prefix keeps a name with a colon from being taken for a URL.
        container = av.open(f"file:{path}", **ANY_TAGS)
    except av.error.PermissionError:
        raise InputError(f"{path}: permission denied") from None
    except av.FFmpegError:
        raise InputError(
            f"{path}: the file is not a video, or it is truncated or damaged"
        ) from None
    failure = av.FFmpegError  # an abandoned reader ends here at exit, when modules are gone
    try:
        with container:
            yield container
    except failure as error:
        if isinstance(error, OSError):  # the disk's fault, and perhaps the output's
            raise
        raise damaged(path, error.strerror) from None


def damaged(path: Path | str, detail: str | None = None) -> InputError:
    return InputError(f"{path}: the file is truncated or damaged{f' ({detail})' if detail else ''}")


def picture_stream(path: Path | str, container: InputContainer) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise InputError(f"{path}: the file has no video stream")
    if not streams[0].codec_context or streams[0].codec_context.name in _TEXT_CODECS:
        raise InputError(f"{path}: the file is not a video in a codec that can be decoded")
    is_heif = "mif1" in container.metadata.get("compatible_brands", "")
    return _heif_picture(path, streams) if is_heif else streams[0]


def _heif_picture(path: Path | str, streams: list[av.VideoStream]) -> av.VideoStream:
    """In HEIF, every tile, page and thumbnail is a stream."""
    if sequence := next((s for s in streams if s.frames > 1), None):
        return sequence
    main = next((s for s in streams if s.disposition & Disposition.default), streams[0])
    widths = [s.codec_context.width for s in streams if s.codec_context]
    if main.disposition & Disposition.dependent or not main.disposition & Disposition.default:
        raise InputError(f"{path}: the picture is stored in tiles; save it as JPEG or PNG")
    if widths.count(main.codec_context.width) > 1:
        raise InputError(f"{path}: the file holds several pictures; save each as JPEG or PNG")
    return main


def seconds(stream: av.stream.Stream | None, ticks: int | None) -> Fraction:
    base = stream.time_base if stream else None
    return Fraction((ticks or 0) * base.numerator, base.denominator) if base else Fraction(0)
