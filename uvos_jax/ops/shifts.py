"""Upsampling and window attention as shifted multiply-adds, which XLA fuses on every platform."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def shifted_views(
    x: Float[Array, "B H W C"], size: int, stride: int = 1
) -> list[Float[Array, "B h w C"]]:
    """Each pixel's neighbour at every offset of a zero-padded window, in reading order."""
    batch, height, width, channels = x.shape
    margin = (size // 2, size // 2)
    padded = jnp.pad(x, ((0, 0), margin, margin, (0, 0)))
    return [
        jax.lax.slice(
            padded, (0, i, j, 0), (batch, i + height, j + width, channels), (1, stride, stride, 1)
        )
        for i in range(size)
        for j in range(size)
    ]


def doubled(x: Array, axis: int) -> Array:
    """Bilinear upsampling to twice the length."""
    length = x.shape[axis]

    def part(start: int, stop: int) -> Array:
        return jax.lax.slice_in_dim(x, start, stop, axis=axis)

    before = jnp.concatenate([part(0, 1), part(0, length - 1)], axis)
    after = jnp.concatenate([part(1, length), part(length - 1, length)], axis)
    pairs = jnp.stack([0.75 * x + 0.25 * before, 0.75 * x + 0.25 * after], axis + 1)
    return pairs.reshape(*x.shape[:axis], 2 * length, *x.shape[axis + 1 :])


def window_attention(
    guide: Float[Array, "B H W d"], values: Float[Array, "B H W C"], size: int
) -> Float[Array, "B H W C"]:
    exact = jnp.promote_types(values.dtype, jnp.float32)
    query = guide.astype(exact) * guide.shape[-1] ** -0.5
    logits = jnp.stack([(query * key).sum(-1) for key in shifted_views(guide, size)])
    weights = jax.nn.softmax(logits, axis=0)[..., None]
    first, *rest = (w * v for w, v in zip(weights, shifted_views(values, size), strict=True))
    return sum(rest, first).astype(values.dtype)
