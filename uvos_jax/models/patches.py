"""A ViT's input layer: transformer paper, equation 1."""

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.nn.layers import Dense
from uvos_jax.nn.resize import resize


class PatchEmbedding(nn.Module):
    """Projects patches, adds their positions, and puts a class token first.

    Positions are learned on `grid` and resampled to the picture's, so any shape can be used.
    """

    width: int
    patch: int
    grid: tuple[int, int]
    cubic: bool = True

    @nn.compact
    def __call__(self, picture: Float[Array, "B H W 3"]) -> Float[Array, "B N D"]:
        patches = rearrange(picture, "b (h y) (w x) c -> b h w (y x c)", y=self.patch, x=self.patch)
        small = nn.initializers.normal(0.02)
        position = self.param("position", small, (1, *self.grid, self.width))
        position = resize(position, patches.shape[1:3], cubic=self.cubic).astype(picture.dtype)
        projected = Dense(self.width, name="project")(patches)
        tokens = rearrange(projected + position, "b h w d -> b (h w) d")
        class_token = self.param("class_token", small, (1, 1, self.width)).astype(picture.dtype)
        return jnp.concatenate([class_token.repeat(len(tokens), 0), tokens], 1)
