"""The mixed transformer's path to sharp edges."""

import flax.linen as nn
from jaxtyping import Array, Float

from uvos_jax.nn.residual import ConvNorm, Maps, Residual


class EdgeRefiner(nn.Module):
    """A thin convolutional path that takes features from stride 8 to stride 2. Not in the paper."""

    @nn.compact
    def __call__(
        self, features: Float[Array, "B h w C"], pictures: Float[Array, "B H W 6"], train: bool
    ) -> Float[Array, "B H/2 W/2 16"]:
        def conv(x: Maps, channels: int, name: str, stride: int = 1) -> Array:
            return nn.relu(ConvNorm(channels, stride=stride, name=name)(x, train))

        half = conv(pictures, 16, "down_2", stride=2)
        quarter = conv(conv(half, 32, "down_4", stride=2), 32, "across_4")
        eighth = conv(quarter, 64, "down_8", stride=2)
        x = Residual(64, name="up_8")((features, eighth), train)
        x = Residual(32, name="up_4")((x, quarter), train)
        return conv((x, half), 16, "up_2")
