"""The convolution of an upsampled map, with a quarter of the multiplications.

Upsampling treats all channels alike, so each tap of the kernel can mix them on the small map.
"""

import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.ops import products
from uvos_jax.ops.shifts import doubled


def convolve_doubled(
    x: Float[Array, "B h w C"], kernel: Float[Array, "K K C O"]
) -> Float[Array, "B 2*h 2*w O"]:
    """As if `x` were first `doubled` along both sides, and given K // 2 zeros around that."""
    size = len(kernel)
    x = products.project(x, rearrange(kernel, "i j c o -> c (i j o)"))
    for axis in 1, 2:
        length = 2 * x.shape[axis]
        margins = [(size // 2 * (other == axis),) * 2 for other in range(4)]
        taps = jnp.split(jax.lax.optimization_barrier(jnp.pad(doubled(x, axis), margins)), size, -1)
        x, *rest = (jax.lax.slice_in_dim(t, i, i + length, axis=axis) for i, t in enumerate(taps))
        x = sum(rest, x)
    return x
