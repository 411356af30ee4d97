"""The local/non-local semantic block: transformer paper, section 3.3, equations 8 to 16."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.nn.covariance import mean_and_covariance
from uvos_jax.ops.products import matmul


class LocalNonLocal(nn.Module):
    """Attention between channels over the tokens of all modalities, plus a pooled channel gate.

    Equation 9 is read as Q^T K. Its sums over 3N tokens would saturate the softmax, so Q and K
    are normalised along the tokens and a learned temperature replaces 1 / sqrt(d).

    Q, K and V are never formed. All that is needed of them follows from the tokens' covariance,
    which takes about half the work.

    Attributes:
        heads: how many blocks the channel matrix is split into. The paper has 1.
        groups: groups of the gate's convolution (equation 13).
    """

    heads: int = 1
    groups: int = 4

    @nn.compact
    def __call__(self, tokens: Float[Array, "B T N D"]) -> Float[Array, "B T N D"]:
        batch, width = len(tokens), tokens.shape[-1]
        rows = tokens.reshape(batch, -1, width)
        mean, covariance = mean_and_covariance(rows)
        einsum = functools.partial(jnp.einsum, precision="highest")

        projection = nn.Dense(3 * width, precision="highest", name="qkv")
        means = projection(mean).reshape(batch, 3, self.heads, -1)
        kernels = projection.variables["params"]["kernel"].reshape(width, 3, self.heads, -1)

        # Means over the tokens of Q^2 and K^2, and of Q^T K.
        spread = einsum("bce,ephd->bcphd", covariance, kernels[:, :2])
        squares = (spread * kernels[:, :2]).sum(1) + means[:, :2] ** 2
        scales = jax.lax.rsqrt(jnp.maximum(squares, 1e-24))
        products = einsum("bchq,chk->bhqk", spread[:, :, 0], kernels[:, 1])
        products += means[:, 0, ..., None] * means[:, 1, :, None]
        cosines = products * scales[:, 0, ..., None] * scales[:, 1, :, None]
        temperature = self.param("temperature", nn.initializers.constant(4.0), (self.heads, 1, 1))
        weights = nn.softmax(cosines * temperature)

        # Mixing V's channels and gating the tokens are both linear, so one matrix does both.
        value_bias = projection.variables["params"]["bias"].reshape(3, self.heads, -1)[2]
        matrix = einsum("chk,bhqk->bchq", kernels[:, 2], weights).reshape(batch, width, width)
        matrix += self._gate(mean)[:, None] * jnp.eye(width)
        bias = einsum("hk,bhqk->bhq", value_bias, weights).reshape(batch, 1, width)
        return (matmul(rows, matrix) + bias.astype(rows.dtype)).reshape(tokens.shape)

    @nn.nowrap
    def _gate(self, pooled: Float[Array, "B D"]) -> Float[Array, "B D"]:
        """A grouped 1x1 convolution of one pixel is a small matrix product for each group."""
        width = pooled.shape[-1]
        shape = (self.groups, width // self.groups, width // self.groups)
        kernel = self.param("gate_kernel", nn.initializers.lecun_normal(batch_axis=0), shape)
        bias = self.param("gate_bias", nn.initializers.zeros, (width,))
        grouped = jnp.einsum("bgi,gio->bgo", pooled.reshape(-1, *shape[:2]), kernel)
        return nn.sigmoid(grouped.reshape(-1, width) + bias)
