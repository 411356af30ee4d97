"""RAFT's pyramid of all-pairs similarities, and looking up windows in it."""

import jax
import jax.numpy as jnp
from einops import rearrange, reduce
from jaxtyping import Array, Float

LEVELS = 4


def correlation_pyramid(
    first: Float[Array, "B H W C"], second: Float[Array, "B H W C"]
) -> list[Float[Array, "B HW h w"]]:
    """Pooling commutes with the dot product, so the features are pooled, not the large volume."""
    queries = rearrange(first, "b h w c -> b (h w) c") * first.shape[-1] ** -0.5
    pyramid = []
    for _ in range(LEVELS):
        batch, height, width, channels = second.shape
        volume = queries @ second.reshape(batch, -1, channels).mT
        pyramid.append(volume.reshape(batch, -1, height, width))
        even = second[:, : height // 2 * 2, : width // 2 * 2]
        second = reduce(even, "b (h 2) (w 2) c -> b h w c", "mean")
    return pyramid


def look_up(
    pyramid: list[Array], flow: Float[Array, "B H W 2"], radius: int
) -> Float[Array, "B H W F"]:
    """Bilinear samples around where each pixel points, by level, then x, then y."""
    batch, height, width, _ = flow.shape
    grid = jnp.stack(jnp.meshgrid(jnp.arange(width), jnp.arange(height)), -1)
    targets = (grid + flow).reshape(batch, -1, 2)
    window = jax.vmap(jax.vmap(lambda plane, centre: _window(plane, centre, radius)))
    samples = [window(volume, targets / 2**level) for level, volume in enumerate(pyramid)]
    return jnp.concatenate(samples, -1).reshape(batch, height, width, -1)


def _window(plane: Float[Array, "h w"], centre: Float[Array, "2"], radius: int) -> Array:
    """All samples share one fraction, so one patch and two small matrices give them."""
    starts, sizes, weights = [], [], []
    for position, length in zip(centre[::-1], plane.shape, strict=True):
        size = min(2 * radius + 2, length)
        start = jnp.clip(jnp.floor(position).astype(int) - radius, 0, length - size)
        gaps = position + jnp.arange(-radius, radius + 1)[:, None] - (start + jnp.arange(size))
        starts.append(start)
        sizes.append(size)
        weights.append(jnp.maximum(1 - jnp.abs(gaps), 0).astype(plane.dtype))  # 0 off the plane
    patch = jax.lax.dynamic_slice(plane, starts, sizes, allow_negative_indices=False)
    down, across = weights
    rows = (down[:, :, None] * patch).sum(1)
    return (across[:, None] * rows).sum(2).reshape(-1)
