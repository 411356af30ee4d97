"""Convolution with batch norm, and the residual block that both decoders use."""

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from uvos_jax.nn.depthwise import depthwise_by_shifts

# PyTorch's scale, which the learning rates were tuned for.
_KERNEL_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


def convolve(
    x: Float[Array, "B H W C"], kernel: Float[Array, "K K c O"], stride: int = 1
) -> Float[Array, "B h w O"]:
    """Convolve with K // 2 zeros on every side, as PyTorch does. `SAME` differs at stride 2."""
    kernel = kernel.astype(x.dtype)
    groups = x.shape[-1] // kernel.shape[2]
    if kernel.shape[:2] == (1, 1) and groups == 1:
        x = x[:, ::stride, ::stride]
        return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0]).reshape(*x.shape[:3], -1)
    if groups == kernel.shape[3] > 1 and jax.default_backend() == "cpu":
        return depthwise_by_shifts(x, kernel, stride)
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(side // 2, side // 2) for side in kernel.shape[:2]],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )


class Conv(nn.Module):
    """`convolve` with its parameters."""

    features: int
    size: tuple[int, int] = (3, 3)
    stride: int = 1
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B h w features"]:
        kernel = self.param("kernel", _KERNEL_INIT, (*self.size, x.shape[-1], self.features))
        y = convolve(x, kernel, self.stride)
        if self.use_bias:
            y = y + self.param("bias", nn.initializers.zeros, (self.features,)).astype(x.dtype)
        return y


class ConvNorm(nn.Module):
    """A convolution, then batch norm."""

    features: int
    size: int = 3
    stride: int = 1
    depthwise: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"], train: bool) -> Float[Array, "B h w features"]:
        shape = (self.size, self.size, 1 if self.depthwise else x.shape[-1], self.features)
        kernel = self.param("kernel", _KERNEL_INIT, shape)
        norm = nn.BatchNorm(not train, momentum=0.9, epsilon=1e-5, dtype=x.dtype, name="norm")
        return norm(convolve(x, kernel, self.stride))


class Residual(nn.Module):
    """Two 3x3 convolutions beside a skip, which is projected when the width changes."""

    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"], train: bool) -> Float[Array, "B H W features"]:
        branch = nn.relu(ConvNorm(self.features, name="first")(x, train))
        branch = ConvNorm(self.features, name="second")(branch, train)
        if x.shape[-1] != self.features:
            x = ConvNorm(self.features, size=1, name="skip")(x, train)
        return nn.relu(branch + x)
