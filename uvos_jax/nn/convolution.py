"""Convolution with batch norm, and the residual block that both decoders use."""

import flax.linen as nn
from jaxtyping import Array, Float

from uvos_jax.nn.batch_norm import BatchNorm, moments_of, moments_of_product
from uvos_jax.nn.convolve import convolve, convolve_joined, join
from uvos_jax.nn.parameter import parameter

Maps = Float[Array, "B H W C"] | list[Float[Array, "B _ _ _"]]  # a list stands for its `join`

# PyTorch's scale, which the learning rates were tuned for.
_KERNEL_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


def _parts(x: Maps) -> tuple[list[Array], int]:
    """The maps as a list, and their channels in all."""
    maps = x if isinstance(x, list) else [x]
    return maps, sum(part.shape[-1] for part in maps)


class Conv(nn.Module):
    """`convolve` with its parameters."""

    features: int
    size: tuple[int, int] = (3, 3)
    stride: int = 1
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B h w features"]:
        kernel = parameter(self, "kernel", _KERNEL_INIT, *self.size, x.shape[-1], self.features)
        y = convolve(x, kernel, self.stride)
        if self.use_bias:
            y = y + parameter(self, "bias", nn.initializers.zeros, self.features).astype(x.dtype)
        return y


class ConvNorm(nn.Module):
    """A convolution, then batch norm."""

    features: int
    size: int = 3
    stride: int = 1
    depthwise: bool = False

    @nn.compact
    def __call__(self, x: Maps, train: bool) -> Float[Array, "B h w features"]:
        maps, channels = _parts(x)
        dtype = maps[0].dtype
        shape = (self.size, self.size, 1 if self.depthwise else channels, self.features)
        kernel = parameter(self, "kernel", _KERNEL_INIT, *shape)
        norm = BatchNorm(self.features, name="norm")
        widens = (self.size, self.stride) == (1, 1) and self.features > 2 * channels
        if train and not widens:
            y = convolve_joined(maps, kernel, self.stride)
            factor, offset = norm(moments_of(y))
            return (y * factor + offset).astype(dtype)
        # The moments are known ahead, so the norm folds into the kernel.
        factor, offset = norm(moments_of_product(join(maps), kernel[0, 0]) if train else None)
        return convolve_joined(maps, kernel * factor, self.stride) + offset.astype(dtype)


class Residual(nn.Module):
    """Two 3x3 convolutions beside a skip, which is projected when the width changes."""

    features: int

    @nn.compact
    def __call__(self, x: Maps, train: bool) -> Float[Array, "B H W features"]:
        branch = nn.relu(ConvNorm(self.features, name="first")(x, train))
        branch = ConvNorm(self.features, name="second")(branch, train)
        maps, channels = _parts(x)
        if channels == self.features:
            return nn.relu(branch + join(maps))
        return nn.relu(branch + ConvNorm(self.features, size=1, name="skip")(maps, train))
