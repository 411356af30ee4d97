"""The form of a convolution that is fastest on a CPU, by its shape."""

import functools
import math

import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.ops import products
from uvos_jax.ops.cpu import as_bits
from uvos_jax.ops.cpu.depthwise import depthwise
from uvos_jax.ops.cpu.winograd import winograd
from uvos_jax.ops.shifts import shifted_views


def convolve(
    x: Float[Array, "B H W C"], kernel: Float[Array, "K K c O"], stride: int
) -> Float[Array, "B h w O"]:
    """With K // 2 zeros on every side. `c` is C, or 1 for a depthwise convolution."""
    if kernel.shape[2] != x.shape[3]:
        # Rounding halves what it reads. On MobileNetV2's narrow first layer, it doubles the error.
        return depthwise(products.factor(x) if x.shape[3] >= 64 else x, kernel, stride)
    if not products.rounds(x) and _suits_winograd(x, kernel, stride, least_channels=64):
        return winograd(x, kernel)
    height, width = (-(-side // stride) for side in x.shape[1:3])
    return _flattened(x, kernel, stride).reshape(len(x), height, width, kernel.shape[3])


def _suits_winograd(x: Array, kernel: Array, stride: int, least_channels: int) -> bool:
    """Its transforms pay on wide layers, and that of the kernel only on maps of many tiles."""
    applies = (len(kernel), stride) == (3, 1) and x.dtype.itemsize >= 4
    return applies and min(kernel.shape[2:]) >= least_channels and math.prod(x.shape[:3]) >= 400


def _by_xla(x: Array, kernel: Array, stride: int) -> Array:
    margins, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, margins, dimension_numbers=layout)


def _by_windows(x: Array, kernel: Array, stride: int) -> Array:
    """One matrix product, with a copy of each pixel's window."""
    windows = jnp.concatenate(shifted_views(x, len(kernel), stride), -1)
    return products.project(windows, kernel.reshape(-1, kernel.shape[3]))


def _by_rows(x: Array, kernel: Array) -> Array:
    """One matrix product of each pixel's row of neighbours with all rows of the kernel."""
    size, (height, width) = len(kernel), x.shape[1:3]
    padded = jnp.pad(as_bits(products.factor(x)), [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)])
    rows = jnp.concatenate([padded[:, :, j : j + width] for j in range(size)], -1)
    rows = rows.view(jnp.bfloat16)
    matrix = rearrange(products.factor(kernel), "i j c o -> (j c) (i o)")
    parts = jnp.matmul(rows.reshape(-1, len(matrix)), matrix, preferred_element_type=x.dtype)
    shifted = jnp.split(parts.reshape(*rows.shape[:3], -1), size, -1)
    first, *rest = (part[:, i : i + height] for i, part in enumerate(shifted))
    return sum(rest, first)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _flattened(x: Array, kernel: Array, stride: int) -> Float[Array, "pixels O"]:
    """Reshaping puts `vmap`'s axis first. JAX needs it at one place here and in the rule below."""
    rounds = products.rounds(x) and stride == 1  # XLA's convolution has no bfloat16 products
    return (_by_rows(x, kernel) if rounds else _by_xla(x, kernel, stride)).reshape(
        -1, kernel.shape[3]
    )


@_flattened.defjvp
def _tangent(
    stride: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """XLA's gradient for a kernel is slow, so these forms make it matrix products."""
    (x, kernel), (x_tangent, kernel_tangent) = primals, tangents
    if _suits_winograd(x, kernel, stride, least_channels=16):
        y, change = jax.jvp(winograd, primals, tangents)
    elif 2 * kernel.shape[2] > kernel.shape[3]:  # too wide an input to copy K x K times
        y, change = jax.jvp(functools.partial(_by_xla, stride=stride), primals, tangents)
    else:
        y, change = jax.jvp(lambda k: _by_windows(x, k, stride), (kernel,), (kernel_tangent,))
        change += _by_xla(x_tangent, kernel, stride)
    return y.reshape(-1, kernel.shape[3]), change.reshape(-1, kernel.shape[3])
