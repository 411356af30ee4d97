"""The prompt encoder: points, the corners of boxes, and rough masks."""

from enum import IntEnum

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from uvos_jax.models.sam2.layers import dense, gelu, learned, to_blocks


class Point(IntEnum):
    NONE = -1
    OUTSIDE = 0
    INSIDE = 1
    TOP_LEFT = 2
    BOTTOM_RIGHT = 3


class PromptEncoder(nn.Module):
    width: int

    @nn.compact
    def __call__(
        self,
        grid: tuple[int, ...],
        points: Float[Array, "P 2"],
        kinds: Int[Array, " P"],
        mask: Float[Array, "4h 4w"] | None,
    ) -> tuple[Float[Array, "P+1 C"], Float[Array, "#h #w C"], Float[Array, "h w C"]]:
        """Codes of the points, of the mask's logits, and of each place in the `grid` of tokens.

        `points` are (x, y) as shares of the picture's sides, and `kinds` are `Point`s.
        """
        frequencies = learned(self, "frequencies", 2, self.width // 2)

        def code(places: Array | np.ndarray) -> Array:
            angles = 2 * np.pi * ((2 * places[..., None] - 1) * frequencies).sum(-2)
            return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)

        no_point = learned(self, "no_point", 1, self.width)
        coded = code(points) + jnp.asarray(learned(self, "kinds", 4, self.width))[kinds]
        coded = jnp.where(kinds[:, None] == Point.NONE, no_point, coded)
        centres = np.meshgrid(*((np.arange(side) + 0.5) / side for side in grid[::-1]))
        no_mask = learned(self, "no_mask", 1, self.width)
        return (
            jnp.concatenate([coded, no_point]),
            no_mask[None] if mask is None else self._embed(mask[..., None]),
            code(np.stack(centres, -1)),
        )

    def _embed(self, x: Array) -> Array:
        for index, width in enumerate((4, 16), 1):
            blocks = to_blocks(x, 2)
            x = dense(blocks.reshape(*blocks.shape[:2], -1), width, f"mask_{index}")
            x = gelu(nn.LayerNorm(name=f"mask_norm{index}")(x))
        return dense(x, self.width, "mask_3")
