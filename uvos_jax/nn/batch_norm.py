"""Flax's `BatchNorm`, with a quicker gradient."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.nn.parameter import QuickCheck


class BatchNorm(QuickCheck, nn.BatchNorm):  # type: ignore[misc]
    """Training uses one factor and one offset, which saves the gradient a sum over the map."""

    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B H W C"]:  # type: ignore[override]
        if self.use_running_average or self.is_initializing():
            return super().__call__(x)
        wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
        mean = wide.mean((0, 1, 2))
        variance = jnp.maximum(0, jnp.square(wide).mean((0, 1, 2)) - jnp.square(mean))
        for name, value in ("mean", mean), ("var", variance):
            kept = self.momentum * self.get_variable("batch_stats", name)
            self.put_variable("batch_stats", name, kept + (1 - self.momentum) * value)
        factor = self.get_variable("params", "scale") * jax.lax.rsqrt(variance + self.epsilon)
        offset = self.get_variable("params", "bias") - mean * factor
        return (wide * factor + offset).astype(x.dtype)
