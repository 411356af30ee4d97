"""Motion guidance: motion paper, section 2.2, equation 1 and figure 2b."""

import flax.linen as nn
from jaxtyping import Array, Float

from uvos_jax.nn.layers import Dense
from uvos_jax.ops import window_attention


class MotionGuidance(nn.Module):
    """Averages appearance over the neighbours that move alike.

    Attributes:
        window: K, the side of the window.
        cascade: how many times the block is stacked, each with its own projection.
        reduction: the motion map is projected to 1 / reduction of its channels.
        gated: mix the guided map in through a learned scalar. The paper replaces the appearance
            map with it, which blurs pretrained features.
        implementation: passed to `ops.window_attention`.
    """

    window: int = 3
    cascade: int = 3
    reduction: int = 4
    gated: bool = True
    implementation: str | None = None

    @nn.compact
    def __call__(
        self, appearance: Float[Array, "B H W C"], motion: Float[Array, "B H W M"]
    ) -> Float[Array, "B H W C"]:
        if self.gated:
            gates = self.param("gate", nn.initializers.constant(0.1), (self.cascade,))
        depth = max(motion.shape[-1] // self.reduction, 1)
        for layer in range(self.cascade):
            guide = Dense(depth, name=f"reduce_{layer}")(motion)
            values = self.values(appearance, motion)
            guided = window_attention(guide, values, self.window, self.implementation)
            if self.gated:
                guided = appearance + gates[layer].astype(guided.dtype) * (guided - appearance)
            appearance = guided
        return appearance

    @nn.nowrap
    def values(self, appearance: Array, motion: Array) -> Array:
        """What is averaged over the window."""
        return appearance


class MultiplicativeGuidance(MotionGuidance):
    """Averages the product of the two maps. So K = 1 gives that product, as the paper says."""

    @nn.nowrap
    def values(self, appearance: Array, motion: Array) -> Array:
        return appearance * motion


class ProductGuidance(nn.Module):
    """The baseline of the paper's Table 6: the two streams, multiplied element by element."""

    def __call__(
        self, appearance: Float[Array, "B H W C"], motion: Float[Array, "B H W C"]
    ) -> Float[Array, "B H W C"]:
        return appearance * motion
