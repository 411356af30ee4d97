"""Mixed attention: transformer paper, section 3.2, equations 3 to 7."""

import functools
from itertools import accumulate

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.nn.attention import self_attention
from uvos_jax.nn.linear import linear


class MixedAttention(nn.Module):
    """Frame and flow tokens attend to both; depth tokens attend only to depth.

    Axis T holds the frame, the flow and, optionally, the depth.

    Attributes:
        heads: attention heads.
        mixing: without it every modality attends to itself alone, as in the paper's baseline.
        shared_projections: one Q, K and V projection for all modalities. Equation 3 gives each
            its own.
        implementation: passed to `self_attention`.
        low_rank: freeze the projections, and learn a change of this rank to each.
        counts: for modalities of unequal length, the tokens of each. They then lie end to end
            along N, and T is 1.
    """

    heads: int
    mixing: bool = True
    shared_projections: bool = True
    implementation: str | None = None
    low_rank: int = 0
    counts: tuple[int, ...] | None = None

    @nn.compact
    def __call__(self, tokens: Float[Array, "B T N D"]) -> Float[Array, "B T N D"]:
        _, modalities, count, width = tokens.shape
        starts = list(accumulate(self.counts or [count] * modalities))[:-1]
        rows = rearrange(tokens, "b t n d -> b (t n) d")
        project = functools.partial(linear, low_rank=self.low_rank)
        if self.shared_projections:
            qkv = project(rows, 3 * width, "qkv")
        else:
            parts = enumerate(jnp.split(rows, starts, 1))
            qkv = jnp.concatenate([project(x, 3 * width, f"qkv_{t}") for t, x in parts], 1)

        groups = jnp.split(qkv, starts[1:] if self.mixing else starts, 1)
        attended = [self_attention(group, self.heads, self.implementation) for group in groups]
        return project(jnp.concatenate(attended, 1), width, "out").reshape(tokens.shape)
