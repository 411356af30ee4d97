"""DPT (Ranftl et al. 2021), the network of MiDaS 3. The defaults are `Intel/dpt-large`."""

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.models.patches import PatchEmbedding
from uvos_jax.nn import MixedAttention
from uvos_jax.nn.layers import Conv, Dense
from uvos_jax.nn.resize import resize
from uvos_jax.nn.transformer_block import feed_forward

PATCH = 16


class VitBlock(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x: Float[Array, "B N D"]) -> Float[Array, "B N D"]:
        normed = nn.LayerNorm(1e-12, dtype=x.dtype, name="attention_norm")(x)
        x = x + MixedAttention(self.heads, name="attention")(normed[:, None])[:, 0]  # one modality
        return x + feed_forward(nn.LayerNorm(1e-12, dtype=x.dtype, name="mlp_norm")(x))


class Dpt(nn.Module):
    """Square pictures in -1..1 to relative inverse depth."""

    side: int = 384
    width: int = 1024
    layers: int = 24
    neck_widths: tuple[int, ...] = (256, 512, 1024, 1024)  # at strides 4, 8, 16 and 32
    fusion_width: int = 256

    @nn.compact
    def __call__(self, picture: Float[Array, "B S S 3"]) -> Float[Array, "B S S"]:
        grid = (self.side // PATCH,) * 2
        tokens = PatchEmbedding(self.width, PATCH, grid, name="embedding")(picture)
        maps: list[Array] = []
        for layer in range(self.layers):
            tokens = VitBlock(max(self.width // 64, 1), name=f"encoder_{layer}")(tokens)
            if (layer + 1) % (self.layers // 4) == 0:
                maps.append(self.reassemble(tokens, len(maps)))

        def residual(x: Array, name: str) -> Array:
            y = Conv(self.fusion_width, name=f"{name}_conv1")(nn.relu(x))
            return x + Conv(self.fusion_width, name=f"{name}_conv2")(nn.relu(y))

        def double(x: Array) -> Array:
            return resize(x, (2 * x.shape[1], 2 * x.shape[2]), align_corners=True)

        x = maps.pop()
        for level in range(4):
            if level:
                x = x + residual(maps.pop(), f"fusion_{level}_residual1")
            # The 1x1 commutes with the upsampling, and costs a quarter before it.
            x = residual(x, f"fusion_{level}_residual2")
            x = double(Dense(self.fusion_width, name=f"fusion_{level}_project")(x))
        x = double(Conv(self.fusion_width // 2, name="head_0")(x))
        x = nn.relu(Conv(32, name="head_2")(x)).astype(jnp.float32)
        return nn.relu(Dense(1, name="head_4")(x))[..., 0]

    @nn.nowrap
    def reassemble(self, tokens: Float[Array, "B N D"], level: int) -> Float[Array, "B h w F"]:
        """Give each patch the class token, and make a map at the level's stride."""
        patches, width = tokens[:, 1:], self.neck_widths[level]
        both = jnp.concatenate([patches, jnp.broadcast_to(tokens[:, :1], patches.shape)], -1)
        x = nn.gelu(Dense(self.width, name=f"readout_{level}")(both), approximate=False)
        x = Dense(width, name=f"project_{level}")(x)
        x = rearrange(x, "b (h w) c -> b h w c", h=self.side // PATCH)
        if level < 2:  # a transposed convolution whose windows do not overlap
            factor, zeros = 4 >> level, nn.initializers.zeros
            kernel = self.param(f"spread_{level}_weight", zeros, (width, width, factor, factor))
            x = rearrange(
                jnp.tensordot(x, kernel.astype(x.dtype), 1), "b h w c y x -> b (h y) (w x) c"
            )
            x = x + self.param(f"spread_{level}_bias", zeros, (width,)).astype(x.dtype)
        elif level == 3:
            x = Conv(width, stride=2, name="shrink")(x)
        return Conv(self.fusion_width, use_bias=False, name=f"neck_{level}")(x)
