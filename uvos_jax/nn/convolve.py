"""Convolution, in the form that is fastest for its shape and platform."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.nn.depthwise import depthwise_by_shifts
from uvos_jax.nn.resize import resize
from uvos_jax.nn.winograd import winograd
from uvos_jax.ops.shifts import shifted_views


def convolve(
    x: Float[Array, "B H W C"], kernel: Float[Array, "K K c O"], stride: int = 1
) -> Float[Array, "B h w O"]:
    """Convolve with K // 2 zeros on every side, as PyTorch does. `SAME` differs at stride 2."""
    kernel = kernel.astype(x.dtype)
    groups = x.shape[-1] // kernel.shape[2]
    if kernel.shape[:2] == (1, 1) and groups == 1:
        x = x[:, ::stride, ::stride]
        return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0]).reshape(*x.shape[:3], -1)
    if jax.default_backend() == "cpu" and kernel.shape[0] == kernel.shape[1]:
        if groups == kernel.shape[3] > 1:
            return depthwise_by_shifts(x, kernel, stride)
        if groups == 1:
            if _suits_winograd(x, kernel, stride, least_channels=64):
                return winograd(x, kernel)
            return _convolve_on_cpu(x, kernel, stride)
    return _convolve(x, kernel, stride)


def _suits_winograd(x: Array, kernel: Array, stride: int, least_channels: int) -> bool:
    """Its transforms pay on wide layers, and that of the kernel only on maps of many tiles."""
    applies = (len(kernel), stride) == (3, 1) and x.dtype.itemsize >= 4
    return applies and min(kernel.shape[2:]) >= least_channels and x.shape[1] * x.shape[2] >= 512


def _convolve(x: Array, kernel: Array, stride: int) -> Array:
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(side // 2, side // 2) for side in kernel.shape[:2]],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


_convolve_on_cpu = jax.custom_jvp(_convolve, nondiff_argnums=(2,))


@_convolve_on_cpu.defjvp
def _tangent(
    stride: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """XLA's gradient for a kernel is slow, so these forms make it matrix products."""
    (x, kernel), (x_tangent, kernel_tangent) = primals, tangents
    if _suits_winograd(x, kernel, stride, least_channels=16):
        return jax.jvp(winograd, primals, tangents)
    size, _, channels, features = kernel.shape
    if 2 * channels > features:  # too wide an input to copy K x K times
        return jax.jvp(functools.partial(_convolve, stride=stride), primals, tangents)
    windows = jnp.concatenate(shifted_views(x, size, stride), -1)
    y, change = (convolve(windows, k.reshape(1, 1, -1, features)) for k in (kernel, kernel_tangent))
    return y, _convolve(x_tangent, kernel, stride) + change


def _convolve_by_taps(x: Array, kernel: Array, size: Sequence[int]) -> Array:
    """`convolve(resize(x, size), kernel)`, with the products taken before the resizing."""
    side = len(kernel)
    products = convolve(x, rearrange(kernel, "i j c o -> 1 1 c (i j o)"))
    taps = jnp.split(resize(products, size), side**2, -1)
    first, *rest = (shifted_views(tap, side)[at] for at, tap in enumerate(taps))
    return sum(rest, first)


def convolve_joined(
    maps: Sequence[Float[Array, "B _ _ _"]], kernel: Float[Array, "K K C O"], stride: int = 1
) -> Float[Array, "B h w O"]:
    """`convolve(join(maps), kernel)`. Each map meets its part of the kernel, and none is copied."""
    if len(maps) == 1:
        return convolve(maps[0], kernel, stride)
    size = _finest(maps)

    def part(x: Array, kernel: Array) -> Array:
        # Upsampling K x K products trades arithmetic for memory traffic, which suits a CPU.
        narrows = jax.default_backend() == "cpu" and kernel.shape[2] > 2 * kernel.shape[3]
        if x.shape[1:3] != size and stride == 1 and (len(kernel) == 1 or narrows):
            return _convolve_by_taps(x, kernel, size)
        return convolve(resize(x, size), kernel, stride)

    ends = np.cumsum([x.shape[-1] for x in maps[:-1]])
    first, *rest = map(part, maps, jnp.split(kernel, ends, 2))
    return sum(rest, first)


def join(maps: Sequence[Float[Array, "B _ _ _"]]) -> Float[Array, "B H W C"]:
    """Concatenate maps, once all are upsampled to the finest."""
    return jnp.concatenate([resize(x, _finest(maps)) for x in maps], -1)


def _finest(maps: Sequence[Array]) -> tuple[int, ...]:
    return max(x.shape[1:3] for x in maps)
