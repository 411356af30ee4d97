"""The mixed transformer's encoder: DINOv2-S, with the paper's blocks in the layers that learn."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.models.patches import PatchEmbedding
from uvos_jax.nn import MixedAttention
from uvos_jax.nn.low_rank import wrapping_layers_of
from uvos_jax.nn.resize import resize
from uvos_jax.nn.transformer_block import TransformerBlock

PATCH = 14  # DINOv2's patch
SKIPS = 3  # encoder layers that the decoder reads

Picture = Float[Array, "B H W 3"]
Tokens = Float[Array, "B _ D"]  # of one modality, with its class token first
Features = Float[Array, "B _ 3*D"]  # a modality's normalised tokens after each of the skips' layers
Grid = tuple[int, ...]  # the rows and columns of a modality's tokens
Layer = Callable[[Sequence[Tokens], str], list[Tokens]]  # adds a block of this name, and calls it


class Encoder(nn.Module):
    """Pictures to each one's tokens from half way, three quarters of the way and the end.

    Attributes:
        mixed_layer: a block over all modalities.
        plain_attention: builds a frozen layer's attention, given its `name`.
        width, layers, position_grid, frozen_layers, low_rank: see `MixedTransformer`.
    """

    mixed_layer: Layer
    plain_attention: Callable[..., nn.Module]
    width: int
    layers: int
    position_grid: tuple[int, int]
    frozen_layers: int
    low_rank: int

    @nn.compact
    def __call__(self, pictures: Sequence[Picture], grids: Sequence[Grid]) -> list[Features]:
        embedding = PatchEmbedding(self.width, PATCH, self.position_grid, name="embedding")
        tokens = [
            embedding(resize(picture, [side * PATCH for side in grid]))
            for picture, grid in zip(pictures, grids, strict=True)
        ]

        after_layers = []
        for layer in range(self.frozen_layers):
            block = TransformerBlock(self.plain_attention, name=f"encoder_{layer}")
            tokens = [jax.lax.stop_gradient(block(x[:, None])[:, 0]) for x in tokens]
            after_layers.append(tokens)

        if learns := self.frozen_layers < self.layers:
            modality = self.param("modality", nn.initializers.zeros, (len(tokens), 1, self.width))
            tokens = [x + m.astype(x.dtype) for x, m in zip(tokens, modality, strict=True)]
        with wrapping_layers_of((MixedAttention, TransformerBlock), self.low_rank):
            for layer in range(self.frozen_layers, self.layers):
                tokens = self.mixed_layer(tokens, f"encoder_{layer}")
                after_layers.append(tokens)

        skips = []
        for index in range(SKIPS):
            norm = nn.LayerNorm(
                1e-5, tokens[0].dtype, use_bias=learns, use_scale=learns, name=f"skip_norm_{index}"
            )
            skips.append(map(norm, after_layers[max(self.layers * (2 + index) // 4 - 1, 0)]))
        return [jnp.concatenate(own, -1) for own in zip(*skips, strict=True)]
