"""One block of the mixed transformer's encoder or decoder: transformer paper, figure 1."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
from jaxtyping import Array, Float

from uvos_jax.nn.layers import Dense


def feed_forward(tokens: Float[Array, "*batch D"]) -> Float[Array, "*batch D"]:
    """Add a ViT's MLP to the calling module."""
    width = tokens.shape[-1]
    hidden = nn.gelu(Dense(4 * width, name="mlp_in")(tokens), approximate=False)
    return Dense(width, name="mlp_out")(hidden)


class TokenBlock(nn.Module):
    """Maps the tokens [B, T, N, D] of T modalities to the same. A network sets these fields.

    Attributes:
        heads: attention heads.
        counts: for modalities of unequal length, the tokens of each. They then lie end to end
            along N, and T is 1.
    """

    heads: int
    counts: tuple[int, ...] | None = dataclasses.field(default=None, kw_only=True)


class TransformerBlock(nn.Module):
    """Attention, the local/non-local block and an MLP, each behind a norm and a layer scale.

    Attributes:
        attention: builds the attention, given its `name`.
        enhancement: builds the local/non-local block, or None for a plain ViT block.
        serial: feed the attention's output to the local/non-local block, as the paper does.
            Otherwise that block is a residual branch of its own whose scale starts at zero, which
            leaves a pretrained block undisturbed.
    """

    attention: Callable[..., nn.Module]
    enhancement: Callable[..., nn.Module] | None = None
    serial: bool = False

    @nn.compact
    def __call__(self, tokens: Float[Array, "B T N D"]) -> Float[Array, "B T N D"]:
        def add(name: str, branch: Callable[[Array], Array], start: float, x: Array) -> Array:
            scale = self.param(f"{name}_scale", nn.initializers.constant(start), x.shape[-1:])
            normed = nn.LayerNorm(1e-6, dtype=x.dtype, name=f"{name}_norm")(x)
            return x + scale.astype(x.dtype) * branch(normed)

        attend = self.attention(name="attention")
        enhance = self.enhancement(name="enhancement") if self.enhancement else None
        if enhance and self.serial:
            tokens = add("attention", lambda x: enhance(attend(x)), 1.0, tokens)
        else:
            tokens = add("attention", attend, 1.0, tokens)
            if enhance:
                tokens = add("enhancement", enhance, 0.0, tokens)
        return add("mlp", feed_forward, 1.0, tokens)
