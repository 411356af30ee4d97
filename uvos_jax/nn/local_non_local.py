"""The local/non-local semantic block: transformer paper, section 3.3, equations 8 to 16."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.nn.linear import linear


class LocalNonLocal(nn.Module):
    """Attention between channels over the tokens of all modalities, plus a pooled channel gate.

    Equation 9 is read as Q^T K. Its sums over 3N tokens would saturate the softmax, so Q and K
    are normalised along the tokens and a learned temperature replaces 1 / sqrt(d).

    Attributes:
        heads: how many blocks the channel matrix is split into. The paper has 1.
        groups: groups of the gate's convolution (equation 13).
    """

    heads: int = 1
    groups: int = 4

    @nn.compact
    def __call__(self, tokens: Float[Array, "B T N D"]) -> Float[Array, "B T N D"]:
        width, exact = tokens.shape[-1], jnp.promote_types(tokens.dtype, jnp.float32)

        qkv = linear(tokens, 3 * width, "qkv")
        query, key, value = rearrange(qkv, "b t n (p h d) -> p b h (t n) d", p=3, h=self.heads)
        query_scale, key_scale = (
            jax.lax.rsqrt(jnp.maximum(jnp.square(x.astype(exact)).sum(2, keepdims=True), 1e-24))
            for x in (query, key)
        )
        cosines = (
            jnp.matmul(query.mT, key, preferred_element_type=exact) * query_scale.mT * key_scale
        )
        temperature = self.param("temperature", nn.initializers.constant(4.0), (self.heads, 1, 1))
        weights = nn.softmax(cosines * temperature).astype(tokens.dtype)
        non_local = rearrange(value @ weights.mT, "b h n d -> b n (h d)").reshape(tokens.shape)

        # A grouped 1x1 convolution of one pixel is a small matrix product for each group.
        shape = (self.groups, width // self.groups, width // self.groups)
        kernel = self.param("gate_kernel", nn.initializers.lecun_normal(batch_axis=0), shape)
        bias = self.param("gate_bias", nn.initializers.zeros, (width,))
        pooled = tokens.mean((1, 2), dtype=exact).reshape(-1, *shape[:2])
        gate = nn.sigmoid(
            jnp.einsum("bgi,gio->bgo", pooled, kernel).reshape(-1, 1, 1, width) + bias
        )
        return non_local + tokens * gate.astype(tokens.dtype)
