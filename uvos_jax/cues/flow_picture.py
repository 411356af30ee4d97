"""Flow as the picture that the networks see."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.media.flow_files import STEPS_PER_TURN, WHEEL_COLOURS, WHEEL_STEPS


def flow_picture(flow: Float[Array, "*batch H W 2"]) -> Float[Array, "*batch H W 3"]:
    """Middlebury colours in 0..1, scaled by each frame's largest vector.

    The scale is at least 1 px, so that a still scene is not amplified into noise.
    """
    x, y = flow[..., :1], flow[..., 1:]
    step = (jnp.arctan2(-y, -x) / jnp.pi + 1) * (STEPS_PER_TURN / 2)
    colours = jnp.asarray(WHEEL_COLOURS)
    hue = colours[0]
    for i in range(len(WHEEL_STEPS) - 1):  # a sum of ramps needs no table look-up
        ramp = jnp.clip((step - WHEEL_STEPS[i]) / (WHEEL_STEPS[i + 1] - WHEEL_STEPS[i]), 0, 1)
        hue = hue + ramp * (colours[i + 1] - colours[i])
    length = jnp.sqrt(x * x + y * y)
    return 1 - length / jnp.maximum(length.max((-3, -2), keepdims=True), 1) * (1 - hue)
