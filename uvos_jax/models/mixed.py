"""The depth-guided mixed transformer: section 3 and figure 1 of its paper, on DINOv2-S."""

import functools
import math
import re
from collections.abc import Collection, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.models.blocks import Block, configured
from uvos_jax.models.edges import EdgeRefiner
from uvos_jax.models.mixed_decoder import Decoder, split_like
from uvos_jax.models.mixed_encoder import SKIPS, Encoder, Features, Grid, Picture, Tokens
from uvos_jax.models.network import Network
from uvos_jax.nn import LocalNonLocal, MixedAttention, TokenBlock
from uvos_jax.nn.layers import Dense
from uvos_jax.nn.low_rank import ADAPTERS, frozen_kernels
from uvos_jax.nn.resize import resize
from uvos_jax.nn.transformer_block import TransformerBlock
from uvos_jax.ops.products import rounding
from uvos_jax.runtime.compiling import compiler_options
from uvos_jax.runtime.precision import Precision

__all__ = ["MAP_STRIDE", "SKIPS", "MixedTransformer"]

TOKEN_STRIDE = 16  # input pixels to a token: pictures shrink by 14/16 on their way in
MAP_STRIDE = 8  # of the decoder's output


class MixedTransformer(Network):
    """A transformer encoder and decoder over the tokens of a frame, its flow and its depth.

    `encode`, `decode` and `segment` are its three steps, and can be applied apart.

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
        frozen_layers: the embedding and this many of the encoder's first layers stay as they
            start. They are plain ViT blocks, and see each modality alone.
        half_size_cues: flow and depth have half as many tokens along each side. Blocks then get
            all modalities end to end, as [B, 1, N, D], and their lengths as `TokenBlock.counts`.
        hints: each modality enters the decoder through a projection of its own, and each frame
            token is given the cues at its place. Otherwise the skips enter one after another.
        coarse_head: take logits from the decoder's map as well, which the last head corrects.
        bfloat16_products: round the factors of the blocks' float32 products to bfloat16.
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
    frozen_layers: int = 0
    half_size_cues: bool = False
    hints: bool = False
    coarse_head: bool = False
    bfloat16_products: bool = False

    def __post_init__(self) -> None:
        rules = {
            "width is a multiple of 4 and of heads, up to 8,192": (
                0 < self.heads <= self.width <= 8192 and self.width % math.lcm(4, self.heads) == 0
            ),
            "layers is from 1 to 128": 1 <= self.layers <= 128,
            "frozen_layers is from 0 to layers": 0 <= self.frozen_layers <= self.layers,
            "low_rank is from 0 to 8,192": 0 <= self.low_rank <= 8192,
            "position_grid is from 1 to 1,024": all(0 < n <= 1024 for n in self.position_grid),
            "low_rank needs layers that are not frozen": not (
                self.low_rank and self.has_frozen_encoder
            ),
        }
        self.require(rules)
        super().__post_init__()

    def __call__(
        self, frame: Picture, flow: Picture, depth: Picture | None = None, *, train: bool = False
    ) -> Float[Array, "B H W"]:
        maps = self.decode(self.encode(frame, flow, depth), frame.shape[1:3])
        return self.segment(maps, frame, flow, train=train)

    @nn.compact
    def encode(self, frame: Picture, flow: Picture, depth: Picture | None = None) -> list[Features]:
        """Each modality's tokens from half way, three quarters of the way and the end."""
        if self.depth != (depth is not None):
            raise ValueError(f"depth={self.depth}, so pass {2 + self.depth} pictures")
        encoder = Encoder(
            functools.partial(self.mixed_layer, self.heads),
            functools.partial(MixedAttention, self.heads, implementation=self.implementation),
            **self.options("width", "layers", "position_grid", "frozen_layers", "low_rank"),
            name="encoder",
        )
        nn.share_scope(self, encoder)  # its parameters are stored without a prefix
        pictures = [frame, flow] if depth is None else [frame, flow, depth]
        with rounding(self.bfloat16_products):
            return encoder(pictures, self.grids(frame.shape[1:3]))

    @nn.compact
    def decode(
        self, features: Sequence[Features], size: Sequence[int]
    ) -> Float[Array, "B H/8 W/8 C"]:
        """From the features of pictures of this height and width to one map."""
        layer = functools.partial(self.mixed_layer, max(self.heads // 2, 1))
        decoder = Decoder(layer, self.width // 2, self.hints, name="decoder")
        nn.share_scope(self, decoder)
        with rounding(self.bfloat16_products):
            return decoder(features, self.grids(size))

    @nn.compact
    def segment(
        self, maps: Float[Array, "B h w C"], frame: Picture, flow: Picture, *, train: bool = False
    ) -> Float[Array, "B H W"]:
        """The logits. This step is local, so it can be given the same crop of all three."""
        size, refined = frame.shape[1:3], maps
        if self.refine_edges:
            refined = EdgeRefiner(name="refiner")(maps, jnp.concatenate([frame, flow], -1), train)
        if not self.coarse_head:
            return self.logits(refined, size)
        return self.coarse_logits(maps, size) + self.logits(refined, size, prior=0.0)

    @nn.compact
    def coarse_logits(
        self, maps: Float[Array, "B h w C"], size: Sequence[int]
    ) -> Float[Array, "B H W"]:
        maps = maps.astype(jnp.promote_types(maps.dtype, jnp.float32))
        background = nn.initializers.constant(-2.0)
        return resize(Dense(1, name="coarse", bias_init=background)(maps), size)[..., 0]

    @nn.nowrap
    def mixed_layer(self, heads: int, tokens: Sequence[Tokens], name: str) -> list[Tokens]:
        """Add a block over all modalities to the calling module."""
        counts = tuple(x.shape[1] for x in tokens) if self.half_size_cues else None

        def with_options(block: Block, heads: int) -> Block:
            mixing = self.options("mixing", "shared_projections", "implementation")
            shape = {"heads": heads, "counts": counts}
            return configured(block, {TokenBlock: shape, MixedAttention: mixing})

        block = (nn.remat(TransformerBlock) if self.remat else TransformerBlock)(
            with_options(self.attention, heads),
            self.enhancement and with_options(self.enhancement, self.channel_heads or heads),
            self.serial,
            name=name,
        )
        x = jnp.concatenate(tokens, 1)[:, None] if counts else jnp.stack(tokens, 1)
        return split_like(rearrange(block(x), "b t n d -> b (t n) d"), tokens)

    @nn.nowrap
    def grids(self, size: Sequence[int]) -> list[Grid]:
        """The rows and columns of each modality's tokens."""
        cue_stride = TOKEN_STRIDE * (1 + self.half_size_cues)
        strides = TOKEN_STRIDE, *[cue_stride] * (1 + self.depth)
        return [tuple(side // stride for side in size) for stride in strides]

    @property
    def uses_depth(self) -> bool:
        return self.depth

    @property
    def has_frozen_encoder(self) -> bool:
        return self.frozen_layers == self.layers

    @nn.nowrap
    def for_precision(self, precision: str | None) -> MixedTransformer:
        return self.clone(bfloat16_products=Precision.choose(precision).bfloat16_products)

    @nn.nowrap
    def compiler_options(self, train: bool = False) -> dict[str, Any] | None:
        return compiler_options(eigen_products=not self.bfloat16_products)

    @nn.nowrap
    def parameter_group(self, path: str) -> str:
        if re.match(r"embedding/|encoder_\d+/(attention|mlp)", path) and not path.endswith(
            ADAPTERS
        ):
            return "backbone"
        return "head" if path.startswith(("refiner/", "head/", "coarse/")) else "blocks"

    @nn.nowrap
    def frozen(self, paths: Collection[str]) -> set[str]:
        layers = [f"encoder_{layer}/" for layer in range(self.frozen_layers)]
        modules = ("embedding/", *layers) if layers else ()
        return frozen_kernels(paths) | {path for path in paths if path.startswith(modules)}
