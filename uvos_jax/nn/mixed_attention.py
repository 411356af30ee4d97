"""Mixed attention: transformer paper, section 3.2, equations 3 to 7."""

import functools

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
    """

    heads: int
    mixing: bool = True
    shared_projections: bool = True
    implementation: str | None = None
    low_rank: int = 0

    @nn.compact
    def __call__(self, tokens: Float[Array, "B T N D"]) -> Float[Array, "B T N D"]:
        _, modalities, count, width = tokens.shape
        project = functools.partial(linear, low_rank=self.low_rank)
        if self.shared_projections:
            qkv = project(tokens, 3 * width, "qkv")
        else:
            projected = [project(tokens[:, t], 3 * width, f"qkv_{t}") for t in range(modalities)]
            qkv = jnp.stack(projected, 1)

        together = min(2 if self.mixing else 1, modalities)
        groups = jnp.split(qkv, list(range(together, modalities)), 1)
        attended = [
            self_attention(rearrange(g, "b t n d -> b (t n) d"), self.heads, self.implementation)
            for g in groups
        ]
        mixed = rearrange(jnp.concatenate(attended, 1), "b (t n) d -> b t n d", n=count)
        return project(mixed, width, "out")
