"""Batch norm as a factor and an offset for each channel, which can be folded into a kernel."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.nn.covariance import mean_and_covariance
from uvos_jax.nn.parameter import parameter

MOMENTUM, EPSILON = 0.9, 1e-5  # PyTorch's

Moments = tuple[Float[Array, "C"], Float[Array, "C"]]  # mean, variance


class BatchNorm(nn.Module):
    """It has the variables of `flax.linen.BatchNorm`."""

    features: int

    @nn.compact
    def __call__(self, moments: Moments | None) -> tuple[Float[Array, "C"], Float[Array, "C"]]:
        """The factor and the offset, for a batch's moments or else for the running ones."""
        running = [
            self.variable("batch_stats", name, start, (self.features,), jnp.float32)
            for name, start in (("mean", jnp.zeros), ("var", jnp.ones))
        ]
        if moments and not self.is_initializing():
            for variable, moment in zip(running, moments, strict=True):
                variable.value = MOMENTUM * variable.value + (1 - MOMENTUM) * moment
        mean, variance = moments or (variable.value for variable in running)
        scale = parameter(self, "scale", nn.initializers.ones, self.features)
        factor = scale * jax.lax.rsqrt(variance + EPSILON)
        return factor, parameter(self, "bias", nn.initializers.zeros, self.features) - mean * factor


def moments_of(x: Float[Array, "B H W C"]) -> Moments:
    x = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    mean = x.mean((0, 1, 2))
    return mean, jnp.maximum(jnp.square(x).mean((0, 1, 2)) - mean**2, 0)


def moments_of_product(x: Float[Array, "B H W C"], matrix: Float[Array, "C O"]) -> Moments:
    """Those of `x @ matrix`, from the covariance of `x`: no pass over the wider map is needed."""
    mean, covariance = mean_and_covariance(x.reshape(-1, x.shape[-1]))
    matmul = functools.partial(jnp.matmul, precision="highest")
    return matmul(mean, matrix), jnp.maximum((matmul(covariance, matrix) * matrix).sum(0), 0)
