"""Colours that are described by tags, as in all video: HDR, wide gamuts and the YUV matrix."""

import functools
import threading

import av
import numpy as np
from av.filter import Graph

from uvos_jax.media.filters import FrameKind, filter_chain, pass_through

# The numbers are those of ITU-T H.273.
_BT709, _UNSPECIFIED, _BT2020 = 1, 2, 9
_WIDE_PRIMARIES = (8, 9, 10, 11, 12)  # film, BT.2020, XYZ, DCI-P3 and Display P3
_OTHER_TRANSFERS = (8, 16, 17, 18)  # linear, PQ, cinema and HLG

_one_at_a_time = threading.Lock()  # a chain takes seconds to build, so threads share it


def needs_mapping(primaries: int, transfer: int) -> bool:
    return primaries in _WIDE_PRIMARIES or transfer in _OTHER_TRANSFERS


def assume_matrix(frame: av.VideoFrame) -> None:
    """Give an untagged frame the matrix that players assume. FFmpeg's is always BT.601."""
    if frame.colorspace == _UNSPECIFIED and not frame.format.is_rgb:
        short, long = sorted((frame.width, frame.height))
        if frame.color_primaries == _BT2020:
            frame.colorspace = _BT2020
        elif long >= 1280 or short > 576:
            frame.colorspace = _BT709


def to_standard_colours(frame: av.VideoFrame) -> av.VideoFrame:
    """An HDR or wide-gamut frame as BT.709 RGBA. Any other stays as it is."""
    if not needs_mapping(frame.color_primaries, frame.color_trc):
        return frame
    with _one_at_a_time:
        (mapped,) = pass_through(_mapping(FrameKind.of(frame)), frame)
    return mapped


def map_picture(rgb: np.ndarray, primaries: int, transfer: int) -> np.ndarray:
    """The same for a picture's uint8 RGB."""
    frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
    frame.color_primaries, frame.color_trc = primaries, transfer
    return to_standard_colours(frame).to_ndarray()[..., :3]


@functools.lru_cache(maxsize=2)
def _mapping(kind: FrameKind) -> Graph:
    scale = (
        "scale=out_transfer=bt709:out_primaries=bt709:flags=bicubic+accurate_rnd+full_chroma_int"
    )
    return filter_chain(kind, scale, "format=rgba")
