"""Co-attention, which motion guidance replaces: motion paper, section 2.2 and figure 2a."""

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.nn.layers import Dense


class CoAttention(nn.Module):
    """Each pixel of one map becomes a mean of all pixels of the other, weighted by similarity.

    Returns (U_a, U_b): U_a has the positions of `a` and the values of `b`, and U_b the reverse.
    The similarity matrix has (H x W)^2 entries.
    """

    reduction: int = 4

    @nn.compact
    def __call__(
        self, a: Float[Array, "B H W C"], b: Float[Array, "B H W C"]
    ) -> tuple[Float[Array, "B H W C"], Float[Array, "B H W C"]]:
        depth = max(a.shape[-1] // self.reduction, 1)
        flat_a, flat_b = (rearrange(x, "b h w c -> b (h w) c") for x in (a, b))
        similarity = depth**-0.5 * jnp.einsum(
            "bpd,bqd->bpq",
            Dense(depth, name="reduce_a")(flat_a),
            Dense(depth, name="reduce_b")(flat_b),
            preferred_element_type=jnp.promote_types(a.dtype, jnp.float32),
        )
        from_b = nn.softmax(similarity).astype(b.dtype) @ flat_b
        from_a = nn.softmax(similarity.mT).astype(a.dtype) @ flat_a
        return from_b.reshape(a.shape), from_a.reshape(b.shape)
