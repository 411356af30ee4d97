"""Convolution with batch norm, and the residual block that both decoders use."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.nn.batch_norm import BatchNorm
from uvos_jax.nn.layers import Conv
from uvos_jax.nn.resize import resize

Maps = Float[Array, "B H W C"] | tuple[Array, ...]  # several maps stand for their `join`


class ConvNorm(nn.Module):
    """A convolution, then batch norm with PyTorch's momentum."""

    features: int
    size: int = 3
    stride: int = 1
    depthwise: bool = False

    @nn.compact
    def __call__(self, maps: Maps, train: bool) -> Float[Array, "B h w features"]:
        x, parts = join(maps), jax.tree.leaves(maps)
        groups = x.shape[-1] if self.depthwise else 1
        conv = Conv(
            self.features, self.size, self.stride, parts, feature_group_count=groups, use_bias=False
        )
        nn.share_scope(self, conv)  # the kernel is stored beside `norm`
        return BatchNorm(not train, momentum=0.9, dtype=x.dtype, name="norm")(conv(x))


class Residual(nn.Module):
    """Two 3x3 convolutions beside a skip, which is projected when the width changes."""

    features: int

    @nn.compact
    def __call__(self, maps: Maps, train: bool) -> Float[Array, "B H W features"]:
        branch = nn.relu(ConvNorm(self.features, name="first")(maps, train))
        branch = ConvNorm(self.features, name="second")(branch, train)
        skip = join(maps)
        if skip.shape[-1] != self.features:
            skip = ConvNorm(self.features, size=1, name="skip")(maps, train)
        return nn.relu(skip + branch)


def join(maps: Maps) -> Float[Array, "B H W C"]:
    """Concatenate maps, once all are upsampled to the finest."""
    if not isinstance(maps, tuple):
        return maps
    finest = max(x.shape[1:3] for x in maps)
    return jnp.concatenate([resize(x, finest) for x in maps], -1)
