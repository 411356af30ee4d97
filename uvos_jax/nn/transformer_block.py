"""One block of the mixed transformer's encoder or decoder: transformer paper, figure 1."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.nn.linear import linear


def gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The exact GELU by `erf`, which is one polynomial. Flax's takes `erfc`, which is three."""
    exact = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    return (exact * (0.5 + 0.5 * jax.lax.erf(exact * 0.5**0.5))).astype(x.dtype)


def feed_forward(tokens: Float[Array, "*batch D"], low_rank: int = 0) -> Float[Array, "*batch D"]:
    """Add a ViT's MLP to the calling module."""
    width = tokens.shape[-1]
    hidden = gelu(linear(tokens, 4 * width, "mlp_in", low_rank))
    return linear(hidden, width, "mlp_out", low_rank)


class TransformerBlock(nn.Module):
    """Attention, the local/non-local block and an MLP, each behind a norm and a layer scale.

    Attributes:
        attention: builds the attention, given its `name`.
        enhancement: builds the local/non-local block, or None for a plain ViT block.
        serial: feed the attention's output to the local/non-local block, as the paper does.
            Otherwise that block is a residual branch of its own whose scale starts at zero, which
            leaves a pretrained block undisturbed.
        low_rank: freeze the MLP's kernels, and learn a change of this rank to each.
    """

    attention: Callable[..., nn.Module]
    enhancement: Callable[..., nn.Module] | None = None
    serial: bool = False
    low_rank: int = 0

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
        return add("mlp", lambda x: feed_forward(x, self.low_rank), 1.0, tokens)
