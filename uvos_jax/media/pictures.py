"""Picture files: finding them, decoding them and writing PNGs."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from uvos_jax.errors import InputError
from uvos_jax.storage import visible_entries

SUFFIXES = (".avif", ".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
MAX_PIXELS = 8192 * 8192
SIGNATURE = "uvos_jax"  # in the metadata of every result, so that only results get replaced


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
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{file}: the picture is past the limit of 8192 x 8192 pixels") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{file}: the file is {'not a picture' if content else 'empty'}") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{file}: the picture is truncated or damaged ({error})") from None


def decode(file: File) -> Image.Image:
    """The picture, upright."""
    with open_picture(file) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image


def read_frame(file: File) -> np.ndarray:
    """Upright uint8 RGB, [H, W, 3]."""
    image = decode(file)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_depth(file: File) -> np.ndarray:
    """Inverse depth, float32 [H, W], in the file's own scale."""
    image = decode(file)
    has_colour = image.mode in ("P", "RGB", "RGBA")
    if has_colour and np.ptp(np.asarray(image.convert("RGB")), axis=-1).mean() > 8:
        raise InputError(f"{file}: the depth map is coloured; save it as grey, with near as bright")
    return np.asarray(image.convert("F"))


def in_memory(name: str, pixels: np.ndarray) -> MemoryFile:
    """An array as a PNG file."""
    content = io.BytesIO()
    write_png(content, pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    return MemoryFile(name, content.getvalue())


def write_png(file: Path | io.BytesIO, pixels: np.ndarray) -> None:
    """Write uint8 grey, RGB or RGBA."""
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", SIGNATURE)
    Image.fromarray(pixels).save(
        file, "png", pnginfo=text, compress_level=1, compress_type=zlib.Z_RLE
    )
