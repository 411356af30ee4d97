"""Mixed attention: transformer paper, section 3.2, equations 3 to 7."""

from itertools import accumulate

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.nn.layers import Dense
from uvos_jax.nn.transformer_block import TokenBlock
from uvos_jax.ops.attention import self_attention


class MixedAttention(TokenBlock):
    """Frame and flow tokens attend to both; depth tokens attend only to depth.

    Axis T holds the frame, the flow and, optionally, the depth. The paper has one head, and no
    output projection: both come with the pretrained ViT.

    Attributes:
        heads, counts: see `TokenBlock`.
        mixing: without it every modality attends to itself alone, as in the paper's baseline.
        shared_projections: one Q, K and V projection for all modalities. Equation 3 gives each
            its own.
        implementation: passed to `self_attention`.
    """

    mixing: bool = True
    shared_projections: bool = True
    implementation: str | None = None

    @nn.compact
    def __call__(self, tokens: Float[Array, "B T N D"]) -> Float[Array, "B T N D"]:
        _, modalities, count, width = tokens.shape
        starts = list(accumulate(self.counts or [count] * modalities))[:-1]
        rows = rearrange(tokens, "b t n d -> b (t n) d")
        if self.shared_projections:
            qkv = Dense(3 * width, name="qkv")(rows)
        else:  # (3)
            parts = enumerate(jnp.split(rows, starts, 1))
            qkv = jnp.concatenate([Dense(3 * width, name=f"qkv_{t}")(x) for t, x in parts], 1)

        groups = jnp.split(qkv, starts[1:] if self.mixing else starts, 1)  # (4)
        attended = [self_attention(x, self.heads, self.implementation) for x in groups]  # (5), (6)
        return Dense(width, name="out")(jnp.concatenate(attended, 1)).reshape(tokens.shape)  # (7)
