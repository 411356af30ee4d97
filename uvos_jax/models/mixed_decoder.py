"""The mixed transformer's decoder: two of the paper's blocks, fed by the encoder's skips."""

from collections.abc import Sequence
from itertools import accumulate

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.models.mixed_encoder import SKIPS, Features, Grid, Layer, Tokens
from uvos_jax.nn.layers import Dense
from uvos_jax.nn.resize import resize


class Decoder(nn.Module):
    """The features of all modalities to one map, twice as fine as the frame's tokens.

    Attributes:
        mixed_layer: a block over all modalities.
        width: of the tokens. The map has half as many channels.
        hints: see `MixedTransformer`.
    """

    mixed_layer: Layer
    width: int
    hints: bool

    @nn.compact
    def __call__(
        self, features: Sequence[Features], grids: Sequence[Grid]
    ) -> Float[Array, "B h w width/2"]:
        def on_frame_grid(tokens: Sequence[Tokens]) -> list[Float[Array, "B _ _ D"]]:
            return [
                resize(x[:, 1:].reshape(len(x), *grid, -1), grids[0])  # without the class token
                for x, grid in zip(tokens, grids, strict=True)
            ]

        def skip(index: int) -> list[Tokens]:
            layer = jnp.split(jnp.concatenate(features, 1), SKIPS, -1)[index]
            return split_like(Dense(self.width, name=f"skip_{index}")(layer), features)

        if self.hints:
            tokens = [Dense(self.width, name=f"entry_{t}")(x) for t, x in enumerate(features)]
            hint = Dense(self.width, name="hint")(jnp.concatenate(on_frame_grid(tokens)[1:], -1))
            tokens[0] += jnp.pad(rearrange(hint, "b h w d -> b (h w) d"), [(0, 0), (1, 0), (0, 0)])
        else:
            tokens = skip(2)
        for layer in range(2):
            if not self.hints:
                tokens = jax.tree.map(jnp.add, tokens, skip(1 - layer))
            tokens = self.mixed_layer(tokens, f"decoder_{layer}")

        # The paper does not say how its 3N tokens become the map S of equation 2.
        x = jnp.concatenate(on_frame_grid(tokens), -1)
        x = nn.LayerNorm(1e-5, dtype=x.dtype, name="merge_norm")(x)
        x = Dense(2 * self.width, name="merge")(x)
        return rearrange(x, "b h w (c y x) -> b (h y) (w x) c", y=2, x=2)


def split_like(joined: Tokens, parts: Sequence[Array]) -> list[Tokens]:
    """Cut tokens that lie end to end into the lengths of `parts`."""
    return jnp.split(joined, list(accumulate(part.shape[1] for part in parts[:-1])), 1)
