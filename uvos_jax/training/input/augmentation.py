"""Augmentation of one sample, on the device. Nothing here reads another sample of the batch."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Float16, Num, UInt8, UInt32

from uvos_jax.ops.cpu import materialised

FILL = 114  # the grey around a picture that does not cover the canvas


@dataclass(frozen=True)
class Augmentation:
    """Zooms are ranges, `rotation` is in degrees, `jitter` a strength, and the rest are chances."""

    frame_zoom: tuple[float, float] = (0.7, 1.6)
    still_zoom: tuple[float, float] = (0.5, 1.3)
    rotation: float = 10.0
    flip: float = 0.5
    jitter: float = 0.3
    turn_flow: float = 1.0
    centre_flow: float = 0.5
    blank_frame_flow: float = 0.1
    blank_still_flow: float = 0.3
    blank_depth: float = 0.15
    paste: float = 0.3


# Both papers only flip, rotate and crop.
GEOMETRY_ONLY = {
    "frame_zoom": (1.0, 1.3),
    **dict.fromkeys(
        ("jitter", "turn_flow", "centre_flow", "blank_frame_flow", "blank_depth", "paste"), 0.0
    ),
}


class Sample(NamedTuple):
    """What a worker delivers. Pictures are stretched to the canvas, whatever their own shape."""

    picture: UInt8[Array, "H W 4"]  # RGB and the mask
    aspect: Float[Array, ""]  # its own width / height, over the canvas's
    flow: Float16[Array, "H/2 W/2 2"]  # in pixels of this half-size map
    depth: UInt8[Array, "H W"] | None
    is_still: Bool[Array, ""]
    decoy: UInt8[Array, "H W 4"]  # another sample's picture, whose object is pasted in; or zeros
    decoy_aspect: Float[Array, ""]
    seed: UInt32[Array, ""]
    is_composed: Bool[Array, ""]  # only its flow tells subjects from bystanders


class Augmented(NamedTuple):
    frame: Float[Array, "H W 3"]  # 0..255
    flow: Float[Array, "H W 2"]
    depth: Float[Array, "H W"] | None  # 0..255
    truth: Float[Array, "H W"]  # 0..1


def augment(settings: Augmentation, sample: Sample) -> Augmented:
    """Maps are channels-first in here, so that a CPU vectorises along their rows."""
    size = sample.picture.shape[:2]
    place, decoy_place, colour, chance = jax.random.uniform(jax.random.key(sample.seed), (4, 8))

    zoom = jnp.where(
        sample.is_still, jnp.array(settings.still_zoom), jnp.array(settings.frame_zoom)
    )
    source, matrix = _placement(settings, size, sample.aspect, zoom, place)
    inside = _is_inside(source, size)
    picture = _sample(sample.picture, source)
    frame = jnp.where(inside, picture[:3], FILL)
    truth = jnp.where(inside, picture[3] / 255, 0)

    decoy_source, _ = _placement(
        settings, size, sample.decoy_aspect, jnp.array([0.3, 0.8]), decoy_place
    )
    decoy = _sample(sample.decoy, decoy_source)
    # It goes behind the object, so that the truth stays as it is.
    cover = jnp.where(_is_inside(decoy_source, size), decoy[3] / 255, 0) * (1 - truth)
    frame = _jitter(frame + cover * (decoy[:3] - frame), settings.jitter, colour)

    flow = _transform(2 * matrix, _sample(sample.flow, (source - 0.5) / 2))
    median = jnp.median(sample.flow[2::4, 2::4].astype(jnp.float32), axis=(0, 1))
    drift = _transform(2 * matrix, median[:, None, None])  # the camera's, in most pictures
    flow = jnp.where(inside, flow + cover * (drift - flow), drift)
    flow = flow - drift * (chance[0] < settings.centre_flow)
    flow = _transform(_rotation(2 * jnp.pi * chance[1] * (chance[2] < settings.turn_flow)), flow)
    blank = jnp.where(sample.is_still, settings.blank_still_flow, settings.blank_frame_flow)
    flow = flow * ((chance[3] >= blank) | sample.is_composed)

    depth = None
    if sample.depth is not None:
        near = jnp.where(inside, _sample(sample.depth[..., None], source), 0)
        near = near + cover * (chance[4] * sample.depth.max() - near)
        depth = near[0] * (chance[5] >= settings.blank_depth)
    return Augmented(jnp.moveaxis(frame, 0, -1), jnp.moveaxis(flow, 0, -1), depth, truth)


def _rotation(angle: Array) -> Float[Array, "2 2"]:
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.array([[cos, -sin], [sin, cos]])


def _transform(
    matrix: Float[Array, "2 2"], vectors: Float[Array, "2 H W"]
) -> Float[Array, "2 H W"]:
    # Not a matrix product, which accelerators round too coarsely for pixel coordinates.
    return vectors[0] * matrix[:, 0, None, None] + vectors[1] * matrix[:, 1, None, None]


def _placement(
    settings: Augmentation, size: tuple[int, ...], aspect: Array, zooms: Array, draws: Array
) -> tuple[Float[Array, "2 H W"], Float[Array, "2 2"]]:
    """Where (x, y) each canvas pixel reads the picture, and the matrix that carries its vectors."""
    extent = jnp.array(size[::-1], jnp.float32)
    zoom = zooms[0] * (zooms[1] / zooms[0]) ** draws[0]
    scale = zoom * jnp.minimum(1, jnp.array([aspect, 1 / aspect]))  # at zoom 1 it just fits
    shift = (draws[1:3] - 0.5) * jnp.abs(scale - 1) * extent
    scale = scale * jnp.array([jnp.where(draws[3] < settings.flip, -1, 1), 1])
    turn = _rotation(jnp.radians(settings.rotation) * (2 * draws[4] - 1))
    grid = jnp.stack(jnp.meshgrid(jnp.arange(size[1]), jnp.arange(size[0])))
    centre = (extent[:, None, None] - 1) / 2
    turned = _transform(turn.T, grid - centre - shift[:, None, None])
    return turned / scale[:, None, None] + centre, turn * scale


def _is_inside(source: Float[Array, "2 H W"], size: tuple[int, ...]) -> Bool[Array, "H W"]:
    x, y = source
    return (x > -0.5) & (x < size[1] - 0.5) & (y > -0.5) & (y < size[0] - 0.5)


def _sample(picture: Num[Array, "h w C"], source: Float[Array, "2 H W"]) -> Float[Array, "C H W"]:
    """Bilinear look-up, which repeats the picture's edge."""
    (height, width, channels), bits = picture.shape, 8 * picture.dtype.itemsize
    x, y = jnp.clip(source[0], 0, width - 1), jnp.clip(source[1], 0, height - 1)
    left, top = jnp.minimum(jnp.floor(x), width - 2), jnp.minimum(jnp.floor(y), height - 2)
    # A pixel's channels are fetched as one word. No look-up should work out its operands again.
    first = materialised(top.astype(int) * width + left.astype(int))
    words = materialised(picture.reshape(-1).view(f"uint{channels * bits}"))
    shifts = bits * jnp.arange(channels, dtype=words.dtype)[:, None, None]

    def look_up(offset: int) -> Array:
        word = words.at[first + offset].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return (word >> shifts).astype(f"uint{bits}").view(picture.dtype).astype(jnp.float32)

    a, b, c, d = map(look_up, (0, 1, width, width + 1))
    across, down = x - left, y - top
    upper, lower = a + across * (b - a), c + across * (d - c)
    return upper + down * (lower - upper)


def _jitter(frame: Float[Array, "3 H W"], strength: float, draws: Array) -> Float[Array, "3 H W"]:
    brightness, contrast, saturation = 1 + strength * (2 * draws[:3] - 1)
    grey = 0.299 * frame[0] + 0.587 * frame[1] + 0.114 * frame[2]
    frame = grey + saturation * (frame - grey)
    return jnp.clip(brightness * (grey.mean() + contrast * (frame - grey.mean())), 0, 255)
