"""Pictures whose colours are not sRGB: those with an ICC profile, or with video's tags."""

import functools
import io
import re
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_TAGS = re.compile(rb"(?s)(?:\0\0\0\x04cICP|colrnclx\0)(.)\0?(.)")  # PNG's chunk, AVIF's box
_TAGGED_FORMATS, _HEADER_BYTES = ("PNG", "AVIF"), 1024
_SRGB_TAGS = (1, 13)
_ROUNDING = 2  # levels by which the many profiles of sRGB differ


def note_tags(image: Image.Image, content: bytes) -> None:
    """Add the file's primaries and transfer to the picture's `info`. Pillow skips them."""
    if image.format in _TAGGED_FORMATS and (tags := _TAGS.search(content, 0, _HEADER_BYTES)):
        image.info["colour_tags"] = tuple(map(ord, tags.groups()))


def in_srgb(image: Image.Image) -> Image.Image:
    """The picture in mode RGB."""
    profile, tags = image.info.get("icc_profile"), image.info.get("colour_tags", _SRGB_TAGS)
    if profile and (transform := _transform(profile, _stored_mode(image))):
        return transform.apply(image.convert(transform.input_mode))
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    if tags != _SRGB_TAGS and not profile:
        from uvos_jax.media import colour_tags  # other pictures need not wait for PyAV

        if colour_tags.needs_mapping(*tags):
            return Image.fromarray(colour_tags.map_picture(np.asarray(rgb), *tags))
    return rgb


def _stored_mode(image: Image.Image) -> str:
    return {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCmsTransform | None:
    """None for sRGB, and for a profile that is broken or of other channels, as viewers have it."""
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except OSError, ImageCms.PyCMSError:
        return None
    colours = np.mgrid[:256:51, :256:51, :256:51].reshape(3, 1, -1).T.astype(np.uint8)
    probe = Image.fromarray(colours).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > _ROUNDING else None
