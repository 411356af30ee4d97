"""Flow as the picture that the networks see."""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import Chebyshev, Polynomial

from uvos_jax.media.flow_files import STEPS_PER_TURN, WHEEL_COLOURS, WHEEL_STEPS

# arctan(r) / r as a polynomial in r^2 from 0 to 1, to float32's precision.
_ARCTAN = Chebyshev.interpolate(lambda s: np.arctan(s**0.5) / s**0.5, 8, [0, 1])


def flow_picture(flow: Float[Array, "*batch H W 2"]) -> Float[Array, "*batch H W 3"]:
    """Middlebury colours in 0..1, scaled by each frame's largest vector.

    The scale is at least 1 px, so that a still scene is not amplified into noise.
    """
    x, y = flow[..., :1], flow[..., 1:]
    step = (_arctan2(-y, -x) / jnp.pi + 1) * (STEPS_PER_TURN / 2)
    colours = jnp.asarray(WHEEL_COLOURS)
    hue = colours[0]
    for i in range(len(WHEEL_STEPS) - 1):  # a sum of ramps needs no table look-up
        ramp = jnp.clip((step - WHEEL_STEPS[i]) / (WHEEL_STEPS[i + 1] - WHEEL_STEPS[i]), 0, 1)
        hue = hue + ramp * (colours[i + 1] - colours[i])
    length = jnp.sqrt(x * x + y * y)
    return 1 - length / jnp.maximum(length.max((-3, -2), keepdims=True), 1) * (1 - hue)


def _arctan2(y: Array, x: Array) -> Array:
    """XLA's own is not vectorised on a CPU, and takes seven times as long."""
    across, up = jnp.abs(x), jnp.abs(y)
    ratio = jnp.minimum(across, up) / jnp.maximum(jnp.maximum(across, up), 1e-30)
    coefficients = _ARCTAN.convert(kind=Polynomial).coef.tolist()
    angle = ratio * functools.reduce(lambda total, c: total * ratio**2 + c, coefficients[::-1])
    angle = jnp.where(up > across, jnp.pi / 2 - angle, angle)
    return jnp.copysign(jnp.where(jnp.signbit(x), jnp.pi - angle, angle), y)
