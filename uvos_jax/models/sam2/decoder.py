"""The mask decoder: prompts and picture attend to each other, and four masks come out."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.models.sam2.hiera import Features
from uvos_jax.models.sam2.layers import Mlp, attend, dense, from_blocks, gelu, learned, token_norm
from uvos_jax.ops import products

MASKS = 4
_HEADS = 8


class Answer(NamedTuple):
    """Mask 0 answers a clear prompt, such as a box. The other three are rival readings."""

    logits: Float[Array, "4 4h 4w"]
    quality: Float[Array, " 4"]  # the IoU that each mask is expected to have
    pointers: Float[Array, "4 C"]  # each mask's summary of the object
    presence: Float[Array, ""]  # a logit: whether the object is in view at all


class _Attention(nn.Module):
    inner: int

    @nn.compact
    def __call__(self, query: Array, key: Array, value: Array) -> Array:
        mixed = attend(
            dense(query, self.inner, "query"),
            dense(key, self.inner, "key"),
            dense(value, self.inner, "value"),
            _HEADS,
        )
        return dense(mixed, query.shape[-1], "out")


class _TwoWayBlock(nn.Module):
    is_first: bool

    @nn.compact
    def __call__(
        self, tokens: Array, image: Array, prompts: Array, places: Array
    ) -> tuple[Array, Array]:
        """`prompts` and `places` serve as the position codes of `tokens` and `image`."""
        width = tokens.shape[-1]
        among_tokens = _Attention(width, name="among_tokens")
        if self.is_first:
            tokens = among_tokens(tokens, tokens, tokens)
        else:
            tokens += among_tokens(tokens + prompts, tokens + prompts, tokens)
        tokens = token_norm(name="norm1")(tokens)
        tokens += _Attention(width // 2, name="to_image")(tokens + prompts, image + places, image)
        tokens = token_norm(name="norm2")(tokens)
        tokens = token_norm(name="norm3")(tokens + Mlp((8 * width, width), name="mlp")(tokens))
        image += _Attention(width // 2, name="to_tokens")(image + places, tokens + prompts, tokens)
        return tokens, token_norm(name="norm4")(image)


class MaskDecoder(nn.Module):
    @nn.compact
    def __call__(
        self, features: Features, points: Float[Array, "P C"], places: Float[Array, "h w C"]
    ) -> Answer:
        width = points.shape[-1]
        counts = {"presence_token": 1, "quality_token": 1, "mask_tokens": MASKS}
        outputs = [learned(self, name, count, width) for name, count in counts.items()]
        tokens = prompts = jnp.concatenate([*outputs, points])
        image, places = features.tokens.reshape(-1, width), places.reshape(-1, width)
        for index in range(2):
            block = _TwoWayBlock(index == 0, name=f"block_{index}")
            tokens, image = block(tokens, image, prompts, places)
        tokens += _Attention(width // 2, name="final")(tokens + prompts, image + places, image)
        tokens = token_norm(name="final_norm")(tokens)

        image = _double(image.reshape(features.tokens.shape), width // 4, "double_1")
        image = gelu(nn.LayerNorm(name="double_norm")(image + features.middle))
        image = gelu(_double(image, width // 8, "double_2") + features.fine)

        def head(x: Array, outputs: int, name: str) -> Array:
            return Mlp((width, width, outputs), name=name)(x)

        mask_tokens = tokens[2 : 2 + MASKS]
        filters = [head(x, width // 8, f"filter_{index}") for index, x in enumerate(mask_tokens)]
        logits = products.matmul(image.reshape(-1, width // 8), jnp.stack(filters, -1))
        return Answer(
            logits.T.reshape(MASKS, *image.shape[:2]),
            nn.sigmoid(head(tokens[1], MASKS, "quality")),
            head(mask_tokens, width, "pointer"),
            head(tokens[0], 1, "presence")[0],
        )


def _double(x: Float[Array, "H W C"], width: int, name: str) -> Float[Array, "2H 2W width"]:
    """A transposed convolution of size and stride 2."""
    return from_blocks(dense(x, 4 * width, name).reshape(*x.shape[:2], 2, 2, width))
