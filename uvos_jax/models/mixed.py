"""The depth-guided mixed transformer: section 3 and figure 1 of its paper, on DINOv2-S."""

import re

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.models.network import Block, Network
from uvos_jax.models.patches import PatchEmbedding
from uvos_jax.nn import LocalNonLocal, MixedAttention
from uvos_jax.nn.convolution import ConvNorm, Maps, Residual
from uvos_jax.nn.linear import ADAPTERS, linear
from uvos_jax.nn.resize import resize
from uvos_jax.nn.transformer_block import TransformerBlock

PATCH = 14  # DINOv2's patch
TOKEN_STRIDE = 16  # input pixels to a token: pictures shrink by 14/16 on their way in


class EdgeRefiner(nn.Module):
    """A thin convolutional path that takes features from stride 8 to stride 2. Not in the paper."""

    @nn.compact
    def __call__(
        self, features: Float[Array, "B h w C"], pictures: Float[Array, "B H W 6"], train: bool
    ) -> Float[Array, "B H/2 W/2 16"]:
        def conv(x: Maps, channels: int, name: str, stride: int = 1) -> Array:
            return nn.relu(ConvNorm(channels, stride=stride, name=name)(x, train))

        half = conv(pictures, 16, "down_2", stride=2)
        quarter = conv(conv(half, 32, "down_4", stride=2), 32, "across_4")
        eighth = conv(quarter, 64, "down_8", stride=2)
        x = Residual(64, name="up_8")([features, eighth], train)
        x = Residual(32, name="up_4")([x, quarter], train)
        return conv([x, half], 16, "up_2")


class MixedTransformer(Network):
    """A transformer encoder and decoder over the tokens of a frame, its flow and its depth.

    Attributes:
        depth: take a depth picture as the third input.
        attention: a module that maps tokens [B, T, N, D] to tokens.
        enhancement: another such module, or None to leave the local/non-local block out.
        mixing, shared_projections, implementation: see `MixedAttention`.
        serial: see `TransformerBlock`.
        channel_heads: heads of the local/non-local block. None takes the attention's.
        refine_edges: add `EdgeRefiner`.
        width, heads, layers, position_grid: the encoder's shape. The decoder is half as wide.
            Pretrained weights need the defaults.
        remat: compute each block again in the backward pass, instead of keeping its tokens.
        low_rank: freeze the kernels of the encoder's attention and MLPs, and learn a change of
            this rank to each. 0 trains them whole.
    """

    depth: bool = True
    attention: Block = MixedAttention
    enhancement: Block | None = LocalNonLocal
    mixing: bool = True
    shared_projections: bool = True
    implementation: str | None = None
    serial: bool = False
    channel_heads: int | None = None
    refine_edges: bool = True
    width: int = 384
    heads: int = 6
    layers: int = 12
    position_grid: tuple[int, int] = (37, 37)
    remat: bool = False
    low_rank: int = 0

    @nn.compact
    def __call__(
        self,
        frame: Float[Array, "B H W 3"],
        flow: Float[Array, "B H W 3"],
        depth: Float[Array, "B H W 3"] | None = None,
        *,
        train: bool = False,
    ) -> Float[Array, "B H W"]:
        if self.depth != (depth is not None):
            raise ValueError(f"depth={self.depth}, so pass {2 + self.depth} pictures")
        size = frame.shape[1:3]
        rows, columns = (side // TOKEN_STRIDE for side in size)

        embed = PatchEmbedding(self.width, PATCH, self.position_grid, name="embedding")
        pictures = [frame, flow] if depth is None else [frame, flow, depth]
        x = jnp.stack([embed(resize(p, (rows * PATCH, columns * PATCH))) for p in pictures], 1)
        modality = self.param("modality", nn.initializers.zeros, (len(pictures), 1, self.width))
        x = x + modality.astype(x.dtype)

        encoded = []
        for layer in range(self.layers):
            x = self.block(self.heads, f"encoder_{layer}", self.low_rank)(x)
            encoded.append(x)

        def skip(index: int) -> Array:  # from half way, three quarters of the way and the end
            tokens = encoded[max(self.layers * (2 + index) // 4 - 1, 0)]
            normed = nn.LayerNorm(1e-5, dtype=x.dtype, name=f"skip_norm_{index}")(tokens)
            return linear(normed, self.width // 2, f"skip_{index}")

        x = skip(2)
        for layer in range(2):
            x = self.block(max(self.heads // 2, 1), f"decoder_{layer}")(x + skip(1 - layer))

        x = rearrange(x[:, :, 1:], "b t n d -> b n (t d)")  # without the class token
        x = linear(nn.LayerNorm(1e-5, dtype=x.dtype, name="merge_norm")(x), self.width, "merge")
        x = rearrange(x, "b (h w) (c y x) -> b (h y) (w x) c", h=rows, y=2, x=2)
        if self.refine_edges:
            x = EdgeRefiner(name="refiner")(x, jnp.concatenate([frame, flow], -1), train)
        return self.logits(x, size)

    @nn.nowrap
    def block(self, heads: int, name: str, low_rank: int = 0) -> TransformerBlock:
        enhancement = None
        if self.enhancement:
            enhancement = self.configured(
                self.enhancement, heads=self.channel_heads or heads, low_rank=0
            )
        attention = self.configured(self.attention, heads=heads, low_rank=low_rank)
        block = nn.remat(TransformerBlock) if self.remat else TransformerBlock
        return block(attention, enhancement, self.serial, low_rank, name=name)

    @property
    def uses_depth(self) -> bool:
        return self.depth

    @nn.nowrap
    def parameter_group(self, path: str) -> str:
        if re.match(r"embedding/|encoder_\d+/(attention|mlp)", path) and not path.endswith(
            ADAPTERS
        ):
            return "backbone"
        return "head" if path.startswith(("refiner/", "head/")) else "blocks"
