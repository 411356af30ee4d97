"""Multi-scale progressive fusion: motion paper, section 2.3, equations 2 and 3, figure 3."""

from collections.abc import Sequence

import flax.linen as nn
from jaxtyping import Array, Float

from uvos_jax.nn.residual import Residual


class FusePair(nn.Module):
    """Equations 2 and 3: upsample the coarse map, concatenate, and apply two residual blocks."""

    features: int

    @nn.compact
    def __call__(
        self, fine: Float[Array, "B H W C"], coarse: Float[Array, "B h w c"], train: bool
    ) -> Float[Array, "B H W features"]:
        x = Residual(self.features, name="residual_0")((fine, coarse), train)
        return Residual(self.features, name="residual_1")(x, train)


class Fusion(nn.Module):
    """Maps (maps from fine to coarse, train) to one map. A network sets the field of any subclass.

    Attributes:
        widths: the output channels at the size of each map but the coarsest.
    """

    widths: Sequence[int]


class ProgressiveFusion(Fusion):
    """Fuses every map with the next coarser one, level after level, until one is left."""

    @nn.compact
    def __call__(self, maps: Sequence[Array], train: bool = False) -> Float[Array, "B H W C"]:
        for level in range(len(maps) - 1):
            maps = [
                FusePair(self.widths[i], name=f"level_{level}_{i}")(maps[i], maps[i + 1], train)
                for i in range(len(maps) - 1)
            ]
        return maps[0]


class UNetFusion(Fusion):
    """The baseline of the paper's Table 6: a single pass from the coarsest map to the finest."""

    @nn.compact
    def __call__(self, maps: Sequence[Array], train: bool = False) -> Float[Array, "B H W C"]:
        x = maps[-1]
        for i in reversed(range(len(maps) - 1)):
            x = FusePair(self.widths[i], name=f"up_{i}")(maps[i], x, train)
        return x
