"""Picture files: finding, decoding and encoding them."""

import functools
import io
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from uvos_jax.errors import InputError
from uvos_jax.media import bit_depth
from uvos_jax.media.colour_profiles import in_srgb, note_tags
from uvos_jax.storage import visible_entries

SUFFIXES = (".avif", ".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
MAX_PIXELS = 8192 * 8192
_TIFF_STARTS = (b"II*\0", b"MM\0*")
_SUBFILE_TYPE, _REDUCED = 254, 1  # the TIFF tag and bit of a thumbnail or a pyramid's level
_one_survey_at_a_time = threading.Lock()


@dataclass(frozen=True)
class MemoryFile:
    """A file's bytes, for sources that are not folders. It reads like a `Path`."""

    name: str
    content: bytes = field(repr=False)

    def read_bytes(self) -> bytes:
        return self.content

    def __str__(self) -> str:
        return self.name


File = Path | MemoryFile


def natural_order(name: str) -> list[Decimal | str]:
    """A sort key that puts 2 before 10, and the timestamp 1.25 before 1.5."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+$)?)", name.casefold())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]


def list_pictures(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> dict[str, Path]:
    """A folder's pictures by stem, in natural order. A missing folder has none."""
    found: dict[str, Path] = {}
    for path in visible_entries(folder):
        if path.suffix.lower() in suffixes and found.setdefault(path.stem, path) != path:
            raise InputError(f"{path}: {found[path.stem].name} has the same name; keep one of them")
    return {stem: found[stem] for stem in sorted(found, key=natural_order)}


def check_size(source: object, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{source}: {width} x {height} is past the limit of 8192 x 8192 pixels")


@contextmanager
def open_picture(file: File) -> Iterator[Image.Image]:
    """Open a picture without decoding it. Failures inside the block name the file."""
    content = file.read_bytes()
    try:
        with Image.open(io.BytesIO(content)) as image:
            check_size(file, image.height, image.width)
            note_tags(image, content)
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{file}: the picture is past the limit of 8192 x 8192 pixels") from None
    except Image.UnidentifiedImageError:
        if content.startswith(_TIFF_STARTS):
            raise InputError(
                f"{file}: the TIFF is damaged, or of a kind that cannot be read, such as colour in "
                "floats; save it with 8 or 16 bits"
            ) from None
        raise InputError(f"{file}: the file is {'not a picture' if content else 'empty'}") from None
    except (EOFError, OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{file}: the picture is truncated or damaged ({error})") from None


def pages(image: Image.Image) -> list[int]:
    """The frames of an animation or the pages of a TIFF, without posters, thumbnails and maps."""
    if not getattr(image, "is_animated", False) or image.format in ("MPO", "PSD"):
        return [image.tell()]
    numbers = list(range(bool(image.info.get("default_image")), image.n_frames))  # type: ignore[attr-defined]
    if image.format != "TIFF":
        return numbers

    def is_full_size(number: int) -> bool:
        image.seek(number)
        return not image.tag_v2.get(_SUBFILE_TYPE, 0) & _REDUCED  # type: ignore[attr-defined]

    return list(filter(is_full_size, numbers)) or [0]


def _turn_to_only_page(file: File, image: Image.Image) -> None:
    first, *others = pages(image)
    if others:
        raise InputError(
            f"{file}: the file holds {len(others) + 1} pictures where one is expected; save each "
            "as a file, or segment it as an input of its own"
        )
    image.seek(first)


def decode(file: File) -> Image.Image:
    """The picture, upright."""
    with open_picture(file) as image:
        _turn_to_only_page(file, image)
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image


def decode_8_bits(file: File, content: bytes, *, is_mask: bool = False) -> Image.Image:
    """The file's picture, upright, with deep samples scaled by the white of their clip."""
    with open_picture(MemoryFile(str(file), content)) as image:
        _turn_to_only_page(file, image)
        if bit_depth.is_deep(image):
            samples = bit_depth.deep_samples(image, content)
            if is_mask and (ids := bit_depth.as_ids(samples)) is not None:
                return bit_depth.narrowed(image, ids, 255)
            return bit_depth.narrowed(image, samples, _white_level(file, samples))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image


def _white_level(file: File, samples: np.ndarray) -> float:
    if not isinstance(file, Path) or bit_depth.is_bright(samples):
        return bit_depth.white_level(file, [samples])
    folder, kind = file.parent, (file.suffix, samples.shape, samples.dtype)
    with _one_survey_at_a_time:
        return _white_of_folder(folder, *kind, folder.stat().st_mtime_ns)


@functools.lru_cache(maxsize=4096)
def _white_of_folder(
    folder: Path, suffix: str, shape: tuple[int, ...], dtype: np.dtype, _modified: int
) -> float:
    """A dark frame says little, so the pictures like it in its folder decide together."""

    def alike() -> Iterator[np.ndarray]:
        for path in (path for path in visible_entries(folder) if path.suffix == suffix):
            with suppress(InputError, OSError), open_picture(path) as image:
                if bit_depth.is_deep(image) and sorted(image.size) == sorted(shape[:2]):
                    samples = bit_depth.deep_samples(image, path.read_bytes())
                    yield from [samples] if samples.dtype == dtype else []

    return bit_depth.white_level(folder / f"*{suffix}", alike())


def read_frame(file: File) -> np.ndarray:
    """Upright uint8 sRGB, [H, W, 3]."""
    return np.asarray(in_srgb(decode_8_bits(file, file.read_bytes())))


def read_frame_and_alpha(file: File) -> tuple[np.ndarray, np.ndarray | None]:
    image = decode_8_bits(file, file.read_bytes())
    return np.asarray(in_srgb(image)), alpha_of(image)


def alpha_of(image: Image.Image) -> np.ndarray | None:
    """Uint8 [H, W], or None if all is opaque."""
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    return alpha if alpha.min() < 255 else None


def read_depth(file: File) -> np.ndarray:
    """Inverse depth, float32 [H, W], in the file's own scale."""
    image = decode(file)
    has_colour = image.mode in ("P", "RGB", "RGBA")
    if has_colour and np.ptp(np.asarray(image.convert("RGB")), axis=-1).mean() > 8:
        raise InputError(f"{file}: the depth map is coloured; save it as grey, with near as bright")
    return np.asarray(image.convert("F"))


def in_memory(name: str, pixels: np.ndarray) -> MemoryFile:
    """An array as a PNG file."""
    return MemoryFile(name, encode_png(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def encode_png(pixels: np.ndarray) -> bytes:
    """Encode uint8 grey, RGB or RGBA."""
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "png", compress_level=1, compress_type=zlib.Z_RLE)
    return content.getvalue()
