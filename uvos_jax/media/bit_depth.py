"""Samples of more than 8 bits. Files do not say how many of their 16 a camera has filled."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageOps

from uvos_jax.errors import InputError

FULL = 65535
_SURELY_FULL = 2**14
_OVERSHOOT = 1.25  # resampling leaves floats a little outside their range


def is_deep(image: Image.Image) -> bool:
    """Ask before `load`, after which Pillow has kept only the high bytes of colour."""
    if image.mode[0] in "IF":
        return True
    if image.format not in ("PNG", "TIFF", "PPM") or image.mode not in ("RGB", "RGBA"):
        return False
    layouts = [str(tile[3]) for tile in getattr(image, "tile", ())[:1]]
    return any(";16" in layout or str(FULL) in layout for layout in layouts)


def deep_samples(image: Image.Image, content: bytes) -> np.ndarray:
    """A deep picture's grey [H, W] or RGB [H, W, 3], as it is stored."""
    if image.mode[0] in "IF":
        return np.asarray(image)
    import cv2

    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    page = image.tell()
    _, found = cv2.imdecodemulti(np.frombuffer(content, np.uint8), flags, range=(page, page + 1))
    if not found:
        raise ValueError("its 16-bit samples cannot be decoded")
    return found[0]


def is_bright(samples: np.ndarray) -> bool:
    """Whether the samples themselves show that white is 65535."""
    return samples.dtype.kind != "f" and _SURELY_FULL <= samples.max() <= FULL


def white_level(source: object, clip: Iterable[np.ndarray]) -> float:
    """The sample that is white in all of a clip's frames. One bright frame ends the search."""
    peak, low, is_whole, is_widened = 0.0, 0.0, True, True
    for samples in clip:
        if not np.isfinite(samples).all():
            raise InputError(f"{source}: some samples are not finite numbers")
        peak, low = max(peak, float(samples.max())), min(low, float(samples.min()))
        if low >= -1 and is_bright(samples):
            return FULL
        is_whole = is_whole and samples.dtype.kind != "f"
        is_widened = is_widened and not ((samples % 257).any() and (samples % 256).any())
    if is_whole:
        if peak and is_widened and low >= 0 and peak <= FULL:  # dark 8-bit frames, saved as 16
            return FULL
        whites = [white for white in (255, 1023, 4095) if low >= -1 and peak <= white]
    else:
        whites = [w for w in (1, 255) if (1 - _OVERSHOOT) * w <= low and peak <= _OVERSHOOT * w]
        whites = [white for white in whites if white == 1 or peak > white / 8]
    if not whites:
        raise InputError(
            f"{source}: its samples lie between {low:g} and {peak:g}, so it is unclear which value "
            "is white; save it with 8 bits, or scale white to 65535 (as floats, to 1)"
        )
    return whites[0]


def as_ids(samples: np.ndarray) -> np.ndarray | None:
    """Small whole numbers beside a void of 65535 or -1, which becomes 255. Otherwise None."""
    void = (samples == FULL) | (samples == -1)
    ids = np.where(void, 255, samples)
    return ids if samples.dtype.kind != "f" and void.any() and ids.max() <= 255 else None


def to_8_bits(samples: np.ndarray, white: float) -> np.ndarray:
    """Whole numbers are rounded up, so that no object id becomes the background."""
    if white == FULL:
        return (samples.clip(0) // 256).astype(np.uint8)
    rounded = np.rint if samples.dtype.kind == "f" else np.ceil
    return rounded(samples * (255 / white)).clip(0, 255).astype(np.uint8)


def narrowed(image: Image.Image, samples: np.ndarray, white: float) -> Image.Image:
    """A deep picture with 8 bits, upright."""
    narrow = Image.fromarray(to_8_bits(samples, white))
    if image.mode == "RGBA":
        narrow.putalpha(image.getchannel("A"))
    narrow.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return narrow if image.format == "TIFF" else ImageOps.exif_transpose(narrow)  # TIFFs load so
