"""MobileNetV2 (Sandler et al. 2018), cut into four stages."""

import flax.linen as nn
from jaxtyping import Array, Float

from uvos_jax.nn.residual import ConvNorm

# Expansion, channels, repeats and stride of each group of blocks.
GROUPS = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
STAGES = ((0, 1), (2,), (3, 4), (5, 6))  # the groups that end at strides 4, 8, 16 and 32


class InvertedResidual(nn.Module):
    expansion: int
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"], train: bool) -> Float[Array, "B h w features"]:
        hidden, y = x.shape[-1] * self.expansion, x
        if self.expansion > 1:
            y = nn.relu6(ConvNorm(hidden, size=1, name="expand")(y, train))
        y = ConvNorm(hidden, stride=self.stride, depthwise=True, name="depthwise")(y, train)
        y = ConvNorm(self.features, size=1, name="project")(nn.relu6(y), train)
        return x + y if self.stride == 1 and x.shape[-1] == self.features else y


class MobileNetV2(nn.Module):
    """Call it once for each stage, so that a stage's output can be changed before the next.

    Attributes:
        width: multiplies the channels.
        max_repeats: the most blocks in a group. Pretrained weights need both defaults.
        remat: compute each block again in the backward pass, instead of keeping its maps.
    """

    width: float = 1.0
    max_repeats: int = 4
    remat: bool = False

    @nn.compact
    def __call__(
        self, x: Float[Array, "B H W C"], stage: int, train: bool = False
    ) -> Float[Array, "B h w c"]:
        def scaled(channels: int) -> int:
            return 8 * max(round(channels * self.width / 8), 1)

        inverted_residual = (
            nn.remat(InvertedResidual, static_argnums=(2,)) if self.remat else InvertedResidual
        )
        if stage == 0:
            x = nn.relu6(ConvNorm(scaled(32), stride=2, name="stem")(x, train))
        for group in STAGES[stage]:
            expansion, channels, repeats, stride = GROUPS[group]
            for index in range(min(repeats, self.max_repeats)):
                block = inverted_residual(
                    expansion,
                    scaled(channels),
                    1 if index else stride,
                    name=f"block_{group}_{index}",
                )
                x = block(x, train)
        return x
