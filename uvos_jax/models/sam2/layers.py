"""What the parts of SAM 2.1 share."""

import functools
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from uvos_jax.ops import products

gelu = functools.partial(nn.gelu, approximate=False)
token_norm = functools.partial(nn.LayerNorm, epsilon=1e-5)  # the other norms have Flax's 1e-6


def dense(x: Float[Array, "*B C"], width: int, name: str) -> Float[Array, "*B width"]:
    """A layer of the calling module. It runs on rows, where XLA's CPU products are fastest."""
    layer = nn.Dense(width, dot_general=products.dot_general, name=name)
    return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], width)


def learned(module: nn.Module, name: str, *shape: int) -> Array:
    return module.param(name, nn.initializers.normal(1.0), shape)


class Mlp(nn.Module):
    widths: Sequence[int]
    activation: Callable[[Array], Array] = nn.relu

    @nn.compact
    def __call__(self, x: Float[Array, "*B C"]) -> Float[Array, "*B D"]:
        for index, width in enumerate(self.widths[:-1]):
            x = self.activation(dense(x, width, f"hidden_{index}"))
        return dense(x, self.widths[-1], "last")


def attend(
    query: Float[Array, "*B Q C"],
    key: Float[Array, "*B K C"],
    value: Float[Array, "*B K D"],
    heads: int = 1,
    present: Bool[Array, " K"] | None = None,
) -> Float[Array, "*B Q D"]:
    """Scaled dot-product attention to the keys that are `present`."""

    def by_head(x: Array) -> Array:
        return x.reshape(*x.shape[:-1], heads, -1).swapaxes(-2, -3)

    query, key, value = by_head(query), by_head(key), by_head(value)
    scores = products.matmul(query * query.shape[-1] ** -0.5, key.swapaxes(-1, -2))
    if present is not None:
        scores += jnp.where(present, 0, -1e9)
    mixed = products.matmul(jax.nn.softmax(scores), value).swapaxes(-2, -3)
    return mixed.reshape(*mixed.shape[:-2], -1)


def to_blocks(x: Float[Array, "H W C"], side: int) -> Float[Array, "h w side side C"]:
    height, width, channels = x.shape
    return x.reshape(height // side, side, width // side, side, channels).swapaxes(1, 2)


def from_blocks(x: Float[Array, "h w a b C"]) -> Float[Array, "H W C"]:
    rows, columns, height, width, channels = x.shape
    return x.swapaxes(1, 2).reshape(rows * height, columns * width, channels)
