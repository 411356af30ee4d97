"""The local/non-local semantic block: transformer paper, section 3.3, equations 8 to 16."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.nn.layers import Dense
from uvos_jax.nn.transformer_block import TokenBlock
from uvos_jax.ops.cpu.covariance import enhance_by_covariance


class LocalNonLocal(TokenBlock):
    """Attention between channels over the tokens of all modalities, plus a pooled channel gate.

    Attributes:
        heads: how many blocks the channel matrix is split into. The paper has 1.
        groups: groups of the gate's convolution (equation 13).
    """

    heads: int = 1
    groups: int = 4

    @nn.compact
    def __call__(self, tokens: Float[Array, "B T N D"]) -> Float[Array, "B T N D"]:
        y, width = rearrange(tokens, "b t n d -> b (t n) d"), tokens.shape[-1]
        qkv = Dense(3 * width, name="qkv")
        if self.is_initializing():
            qkv(y)  # creates its parameters, which both forms below take as arrays
        temperature = self.param("temperature", nn.initializers.constant(4.0), (self.heads, 1, 1))
        projection = qkv.variables["params"]
        operands = y, projection["kernel"], projection["bias"], temperature, self.gate(y)
        o = jax.lax.platform_dependent(*operands, default=enhance, cpu=enhance_by_covariance)
        return o.reshape(tokens.shape)

    @nn.nowrap
    def gate(self, y: Float[Array, "B N D"]) -> Float[Array, "B D"]:
        """Equations 11 to 13. A grouped 1x1 convolution of one pixel is a product per group."""
        width = y.shape[-1]
        shape = (self.groups, width // self.groups, width // self.groups)
        kernel = self.param("gate_kernel", nn.initializers.lecun_normal(batch_axis=0), shape)
        bias = self.param("gate_bias", nn.initializers.zeros, (width,))
        pooled = y.mean(1, jnp.promote_types(y.dtype, jnp.float32))  # (11), (12)
        grouped = jnp.einsum("bgi,gio->bgo", pooled.reshape(-1, *shape[:2]), kernel)
        return nn.sigmoid(grouped.reshape(-1, width) + bias)  # (13)


def enhance(
    y: Float[Array, "B N D"],
    kernel: Float[Array, "D 3*D"],
    bias: Float[Array, "3*D"],
    temperature: Float[Array, "heads 1 1"],
    gate: Float[Array, "B D"],
) -> Float[Array, "B N D"]:
    """Equations 8 to 10 and 14 to 16.

    Equation 9 is read as Q^T K. Its sums over 3N tokens would saturate the softmax, so Q and K
    are normalised along the tokens and a learned temperature replaces 1 / sqrt(d).
    """
    exact = jnp.promote_types(y.dtype, jnp.float32)

    def unit(x: Array) -> Array:
        squares = jnp.square(x.astype(exact)).sum(-2, keepdims=True)
        return (x * jax.lax.rsqrt(jnp.maximum(squares, 1e-24))).astype(x.dtype)

    qkv = y @ kernel.astype(y.dtype) + bias.astype(y.dtype)  # (8)
    q, k, v = rearrange(qkv, "b n (part h d) -> part b h n d", part=3, h=len(temperature))
    cosines = jnp.matmul(unit(q).mT, unit(k), preferred_element_type=exact)
    attention = nn.softmax(temperature * cosines).astype(y.dtype)  # (9)
    non_local = rearrange(attention @ v.mT, "b h d n -> b n (h d)")  # (10)
    local = gate[:, None].astype(y.dtype) * y  # (14), (15)
    return non_local + local  # (16)
