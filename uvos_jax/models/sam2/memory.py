"""The memory encoder, which stores a frame with its mask, and the attention that reads it."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from uvos_jax.models.sam2.layers import Mlp, attend, dense, gelu, learned, token_norm

AGES = 7  # that a map can have: 0 for a prompted frame, or 1 to 6 frames ago
POINTER_AGES = 16


class Memory(NamedTuple):
    """What is kept of one frame."""

    map: Float[Array, "h w C/4"]
    pointer: Float[Array, " C"]


class Recalled(NamedTuple):
    """The memories that a frame attends to. An age below 0 marks an empty place."""

    maps: Float[Array, "M h w C/4"]
    map_ages: Int[Array, " M"]
    pointers: Float[Array, "P C"]
    pointer_ages: Int[Array, " P"]


def _frequencies(count: int) -> np.ndarray:
    return 10_000 ** -(np.arange(count, dtype=np.float32) / count)


def _sine_places(height: int, width: int, channels: int) -> Float[Array, "height*width channels"]:
    places = (np.indices((height, width)).reshape(2, -1).T + 1) / (height, width)
    angles = jnp.asarray(2 * np.pi * places)[..., None] * _frequencies(channels // 4)
    return jnp.stack([jnp.sin(angles), jnp.cos(angles)], -1).reshape(-1, channels)


def _rotate(x: Float[Array, "*B N C"], grid: tuple[int, int]) -> Float[Array, "*B N C"]:
    """Rotary positions: half of the pairs of channels turn with x, and half with y."""
    places = np.indices(grid, np.float32)[::-1].reshape(2, -1).T
    angles = (places[..., None] * _frequencies(x.shape[-1] // 4)).reshape(len(places), -1)
    cos, sin = np.cos(angles), np.sin(angles)
    real, imaginary = jnp.split(x, 2, -1)  # the weights' reader puts the pairs in this order
    return jnp.concatenate([real * cos - imaginary * sin, real * sin + imaginary * cos], -1)


class _ConvNextBlock(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "H W C"]) -> Float[Array, "H W C"]:
        height, width, channels = x.shape
        kernel = learned(self, "depthwise_kernel", 7, 7, channels)
        padded = jnp.pad(x, [(3, 3), (3, 3), (0, 0)])
        y = learned(self, "depthwise_bias", channels)
        for row, column in np.ndindex(7, 7):  # far faster on a CPU than XLA's convolution
            y += padded[row : row + height, column : column + width] * kernel[row, column]
        y = Mlp((4 * channels, channels), gelu, name="mlp")(nn.LayerNorm(name="norm")(y))
        return x + learned(self, "gain", channels) * y


class MemoryEncoder(nn.Module):
    @nn.compact
    def __call__(
        self, tokens: Float[Array, "h w C"], mask: Float[Array, "16h 16w"]
    ) -> Float[Array, "h w C/4"]:
        """`mask` is in 0..1."""
        width = tokens.shape[-1]
        x = 20 * mask[..., None] - 10
        for index in range(4):
            x = nn.Conv(4 * x.shape[-1], (3, 3), 2, padding=1, name=f"shrink_{index}")(x)
            x = gelu(nn.LayerNorm(name=f"shrink_norm_{index}")(x))
        x = dense(x, width, "mask") + dense(tokens, width, "picture")
        for index in range(2):
            x = _ConvNextBlock(name=f"block_{index}")(x)
        return dense(x, width // 4, "out")


class _RotaryAttention(nn.Module):
    grid: tuple[int, int]

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "N C"],
        key: Float[Array, "K D"],
        value: Float[Array, "K D"],
        maps: int = 1,
        present: Bool[Array, " K"] | None = None,
    ) -> Float[Array, "N C"]:
        """The keys are `maps` whole grids, and then any that have no place."""
        count, width = x.shape
        query = _rotate(dense(x, width, "query"), self.grid)
        placed, others = jnp.split(dense(key, width, "key"), [maps * count])
        placed = _rotate(placed.reshape(maps, count, width), self.grid).reshape(-1, width)
        mixed = attend(query, jnp.concatenate([placed, others]), value, present=present)
        # The weights sum to 1, so the values can be mixed first, while they are still narrow.
        return dense(dense(mixed, width, "value"), width, "out")


class MemoryAttention(nn.Module):
    layers: int

    @nn.compact
    def __call__(self, tokens: Float[Array, "h w C"], recalled: Recalled) -> Float[Array, "h w C"]:
        height, width, channels = tokens.shape
        memory, codes, present = self._rows(recalled)
        x = tokens.reshape(-1, channels) + 0.1 * _sine_places(height, width, channels)
        for index in range(self.layers):
            y = token_norm(name=f"layer_{index}_norm1")(x)
            x += _RotaryAttention((height, width), name=f"layer_{index}_within")(y, y, y)
            y = token_norm(name=f"layer_{index}_norm2")(x)
            to_memory = _RotaryAttention((height, width), name=f"layer_{index}_to_memory")
            x += to_memory(y, memory + codes, memory, len(recalled.maps), present)
            y = token_norm(name=f"layer_{index}_norm3")(x)
            x += Mlp((8 * channels, channels), name=f"layer_{index}_mlp")(y)
        return token_norm(name="norm")(x).reshape(tokens.shape)

    def _rows(self, recalled: Recalled) -> tuple[Array, Array, Array]:
        """All memories as rows, their codes of place and age, and which of them are present."""
        maps, map_ages, pointers, pointer_ages = recalled
        _, height, width, narrow = maps.shape
        age_codes = jnp.asarray(learned(self, "ages", AGES, narrow))[(map_ages - 1) % AGES]
        map_codes = _sine_places(height, width, narrow) + age_codes[:, None]

        frequencies = _frequencies(pointers.shape[-1] // 4).repeat(2)
        angles = pointer_ages[:, None] / (POINTER_AGES - 1) * frequencies
        waves = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)
        pointer_codes = dense(waves, narrow, "pointer_ages").repeat(4, 0)  # each fills four rows
        return (
            jnp.concatenate([maps.reshape(-1, narrow), pointers.reshape(-1, narrow)]),
            jnp.concatenate([map_codes.reshape(-1, narrow), pointer_codes]),
            jnp.concatenate([map_ages.repeat(height * width), pointer_ages.repeat(4)]) >= 0,
        )
