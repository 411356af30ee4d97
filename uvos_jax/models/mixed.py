"""The depth-guided mixed transformer: section 3 and figure 1 of its paper, on DINOv2-S."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.models.edges import EdgeRefiner
from uvos_jax.models.network import Block, Network
from uvos_jax.models.patches import PatchEmbedding
from uvos_jax.nn import LocalNonLocal, MixedAttention
from uvos_jax.nn.linear import ADAPTERS, frozen_kernels, linear
from uvos_jax.nn.resize import resize
from uvos_jax.nn.transformer_block import TransformerBlock
from uvos_jax.runtime.compiling import compiler_options
from uvos_jax.runtime.precision import Precision

PATCH = 14  # DINOv2's patch
TOKEN_STRIDE = 16  # input pixels to a token: pictures shrink by 14/16 on their way in
MAP_STRIDE = 8  # of the decoder's output
SKIPS = 3  # encoder layers that the decoder reads

Picture = Float[Array, "B H W 3"]
Tokens = Float[Array, "B _ D"]  # of one modality, with its class token first
Features = Float[Array, "B _ 3*D"]  # a modality's normalised tokens after each of the skips' layers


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
            all modalities end to end, as [B, 1, N, D], and their lengths as a field `counts`.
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
        embedding = PatchEmbedding(self.width, PATCH, self.position_grid, name="embedding")
        tokens, after_layers = [], []
        with self.products():
            for picture, grid in zip(
                (frame, flow, depth), self.grids(frame.shape[1:3]), strict=False
            ):
                tokens.append(embedding(resize(picture, [side * PATCH for side in grid])))  # type: ignore[arg-type]

            for layer in range(self.frozen_layers):
                attention = self.configured(MixedAttention, shared_projections=True, low_rank=0)
                block = TransformerBlock(attention, name=f"encoder_{layer}")
                tokens = [jax.lax.stop_gradient(block(x[:, None])[:, 0]) for x in tokens]
                after_layers.append(tokens)
            if self.frozen_layers < self.layers:
                modality = self.param(
                    "modality", nn.initializers.zeros, (len(tokens), 1, self.width)
                )
                tokens = [x + m.astype(x.dtype) for x, m in zip(tokens, modality, strict=True)]
            for layer in range(self.frozen_layers, self.layers):
                tokens = self.block(tokens, self.heads, f"encoder_{layer}", self.low_rank)
                after_layers.append(tokens)

        learns, skips = not self.has_frozen_encoder, []
        for index in range(SKIPS):
            norm = nn.LayerNorm(
                1e-5, frame.dtype, use_bias=learns, use_scale=learns, name=f"skip_norm_{index}"
            )
            skips.append(map(norm, after_layers[max(self.layers * (2 + index) // 4 - 1, 0)]))
        return [jnp.concatenate(own, -1) for own in zip(*skips, strict=True)]

    @nn.compact
    def decode(
        self, features: Sequence[Features], size: Sequence[int]
    ) -> Float[Array, "B H/8 W/8 C"]:
        """From the features of pictures of this height and width to one map."""
        grids, width = self.grids(size), self.width // 2

        def on_frame_grid(tokens: Sequence[Tokens]) -> list[Float[Array, "B h w D"]]:
            return [
                resize(x[:, 1:].reshape(len(x), *grid, -1), grids[0])  # without the class token
                for x, grid in zip(tokens, grids, strict=True)
            ]

        def skip(index: int) -> list[Tokens]:
            layer = jnp.split(jnp.concatenate(features, 1), SKIPS, -1)[index]
            return _split_like(linear(layer, width, f"skip_{index}"), features)

        with self.products():
            if self.hints:
                tokens = [linear(x, width, f"entry_{t}") for t, x in enumerate(features)]
                hint = linear(jnp.concatenate(on_frame_grid(tokens)[1:], -1), width, "hint")
                tokens[0] += jnp.pad(
                    rearrange(hint, "b h w d -> b (h w) d"), [(0, 0), (1, 0), (0, 0)]
                )
            else:
                tokens = skip(2)
            for layer in range(2):
                if not self.hints:
                    tokens = jax.tree.map(jnp.add, tokens, skip(1 - layer))
                tokens = self.block(tokens, max(self.heads // 2, 1), f"decoder_{layer}")

            x = jnp.concatenate(on_frame_grid(tokens), -1)
            x = linear(nn.LayerNorm(1e-5, dtype=x.dtype, name="merge_norm")(x), self.width, "merge")
        return rearrange(x, "b h w (c y x) -> b (h y) (w x) c", y=2, x=2)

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
        return resize(linear(maps, 1, "coarse", bias_init=background), size)[..., 0]

    @nn.nowrap
    def block(
        self, tokens: Sequence[Tokens], heads: int, name: str, low_rank: int = 0
    ) -> list[Tokens]:
        """Add a block over all modalities."""
        counts = tuple(x.shape[1] for x in tokens) if self.half_size_cues else None
        enhancement = None
        if self.enhancement:
            enhancement = self.configured(
                self.enhancement, heads=self.channel_heads or heads, low_rank=0, counts=counts
            )
        attention = self.configured(self.attention, heads=heads, low_rank=low_rank, counts=counts)
        kind = nn.remat(TransformerBlock) if self.remat else TransformerBlock
        block = kind(attention, enhancement, self.serial, low_rank, name=name)
        x = jnp.concatenate(tokens, 1)[:, None] if counts else jnp.stack(tokens, 1)
        return _split_like(rearrange(block(x), "b t n d -> b (t n) d"), tokens)

    @nn.nowrap
    def grids(self, size: Sequence[int]) -> list[tuple[int, ...]]:
        """The rows and columns of each modality's tokens."""
        cue_stride = TOKEN_STRIDE * (1 + self.half_size_cues)
        strides = TOKEN_STRIDE, *[cue_stride] * (1 + self.depth)
        return [tuple(side // stride for side in size) for stride in strides]

    @nn.nowrap
    def products(self) -> AbstractContextManager[Any]:
        return jax.default_matmul_precision("bfloat16") if self.bfloat16_products else nullcontext()

    @property
    def uses_depth(self) -> bool:
        return self.depth

    @property
    def has_frozen_encoder(self) -> bool:
        return self.frozen_layers == self.layers

    @nn.nowrap
    def for_precision(self, precision: str | None) -> "MixedTransformer":
        return self.clone(bfloat16_products=Precision.choose(precision).bfloat16_products)

    @nn.nowrap
    def compiler_options(self) -> dict[str, str] | None:
        return compiler_options(self.bfloat16_products)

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


def _split_like(joined: Tokens, parts: Sequence[Array]) -> list[Tokens]:
    return jnp.split(joined, list(accumulate(part.shape[1] for part in parts[:-1])), 1)
