"""The image encoder: Hiera (Ryali et al. 2023), and the feature pyramid on top of it."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.models.sam2.layers import Mlp, attend, dense, from_blocks, gelu, learned, to_blocks
from uvos_jax.nn.resize import resize


class HieraSize(NamedTuple):
    """The first four have an entry for each stage. The defaults are those of `hiera-tiny`."""

    blocks: tuple[int, ...] = (1, 2, 7, 2)
    widths: tuple[int, ...] = (96, 192, 384, 768)
    heads: tuple[int, ...] = (1, 2, 4, 8)
    windows: tuple[int, ...] = (8, 4, 14, 7)
    global_blocks: tuple[int, ...] = (5, 7, 9)  # these attend to the whole picture
    position_grid: tuple[int, ...] = (7, 7)


class Features(NamedTuple):
    fine: Float[Array, "4h 4w C/8"]
    middle: Float[Array, "2h 2w C/4"]
    tokens: Float[Array, "h w C"]  # one for each 16 x 16 pixels


def _max_pool(x: Float[Array, "*B H W C"]) -> Float[Array, "*B H/2 W/2 C"]:
    x = jnp.maximum(x[..., ::2, :, :], x[..., 1::2, :, :])
    return jnp.maximum(x[..., ::2, :], x[..., 1::2, :])


class HieraBlock(nn.Module):
    """Attention within windows, or everywhere without one. `pools` halves the map's sides."""

    width: int
    heads: int
    window: int | None
    pools: bool

    @nn.compact
    def __call__(self, x: Float[Array, "H W C"]) -> Float[Array, "h w width"]:
        normed = nn.LayerNorm(name="norm1")(x)
        if self.pools:
            x = _max_pool(dense(normed, self.width, "skip"))
        if self.window:
            padding = [(0, -side % self.window) for side in normed.shape[:2]]
            windows = to_blocks(jnp.pad(normed, [*padding, (0, 0)]), self.window)
        else:
            windows = normed[None, None]

        query, key, value = jnp.split(dense(windows, 3 * self.width, "qkv"), 3, -1)
        query = _max_pool(query) if self.pools else query
        rows = (*query.shape[:2], -1, self.width)
        mixed = attend(query.reshape(rows), key.reshape(rows), value.reshape(rows), self.heads)
        mixed = from_blocks(mixed.reshape(query.shape))
        x += dense(mixed[: x.shape[0], : x.shape[1]], self.width, "out")
        mlp = Mlp((4 * self.width, self.width), gelu, name="mlp")
        return x + mlp(nn.LayerNorm(name="norm2")(x))


class ImageEncoder(nn.Module):
    size: HieraSize
    width: int

    @nn.compact
    def __call__(self, picture: Float[Array, "H W 3"]) -> Features:
        size = self.size
        x = nn.Conv(size.widths[0], (7, 7), 4, padding=3, name="patches")(picture)
        x += self._positions(*x.shape)

        stages = []
        for stage, count in enumerate(size.blocks):
            first = sum(size.blocks[:stage])
            for index in range(first, first + count):
                pools = stage > 0 and index == first  # and keeps the window of the stage before
                window = None if index in size.global_blocks else size.windows[stage - pools]
                shape = size.widths[stage], size.heads[stage], window, pools
                x = HieraBlock(*shape, name=f"block_{index}")(x)
            stages.append(x)

        coarsest, tokens, middle, fine = (
            dense(x, self.width, f"neck_{level}") for level, x in enumerate(reversed(stages))
        )
        return Features(
            dense(fine, self.width // 8, "fine"),
            dense(middle, self.width // 4, "middle"),
            tokens + coarsest.repeat(2, 0).repeat(2, 1),
        )

    def _positions(self, height: int, width: int, channels: int) -> Array:
        """A smooth code of the place in the picture, plus one of the place in the window."""
        side = self.size.windows[0]
        smooth = learned(self, "picture_positions", 1, *self.size.position_grid, channels)
        tile = learned(self, "window_positions", 1, side, side, channels)
        tiled = jnp.tile(tile, (1, height // side, width // side, 1))
        return (resize(smooth, (height, width), cubic=True) + tiled)[0]
