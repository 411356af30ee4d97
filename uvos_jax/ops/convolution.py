"""The convolution that `nn.Conv` is given."""

import functools
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.ops import products
from uvos_jax.ops.cpu.convolution import convolve as convolve_on_cpu
from uvos_jax.ops.cpu.upsampled import convolve_doubled

_LAYOUT = "NHWC", "HWIO", "NHWC"


def conv_general_dilated(
    x: Array,
    kernel: Array,
    strides: Sequence[int],
    padding: Any,
    joined: Sequence[Array] = (),
    **options: Any,
) -> Array:
    """`jax.lax.conv_general_dilated` as `nn.Conv` calls it, which takes `convolve` if it can.

    `joined` are the maps, if any, that were upsampled and concatenated to make `x`.
    """
    size, channels, groups = len(kernel), x.shape[-1], options["feature_group_count"]
    is_ordinary = (
        kernel.shape[:-2] == (size, size)
        and size % 2 == 1
        and strides[0] == strides[1]
        and list(padding) == [(size // 2, size // 2)] * 2
        and {*options["lhs_dilation"], *options["rhs_dilation"]} == {1}
        and (groups == 1 or groups == channels == kernel.shape[3])
        and options["precision"] is None
    )
    scales = {(x.shape[1] / part.shape[1], x.shape[2] / part.shape[2]) for part in joined}
    if is_ordinary and scales == {(1, 1), (2, 2)} and strides[0] == groups == 1:
        return _convolve_joined(joined, x, kernel)
    if is_ordinary:
        return convolve(x, kernel, strides[0])
    return jax.lax.conv_general_dilated(x, kernel, strides, padding, **options)


def _convolve_joined(maps: Sequence[Array], x: Array, kernel: Array) -> Array:
    """On a CPU it is quicker to convolve each of the `maps`, and never to make `x`."""

    def on_cpu() -> Array:
        kernels = jnp.split(kernel, [*accumulate(part.shape[3] for part in maps[:-1])], 2)
        first, *rest = (
            (convolve if part.shape[1] == x.shape[1] else convolve_doubled)(part.astype(x.dtype), k)
            for part, k in zip(maps, kernels, strict=True)
        )
        return sum(rest, first)

    return jax.lax.platform_dependent(cpu=on_cpu, default=lambda: convolve(x, kernel))


@functools.partial(jax.jit, static_argnums=2)  # layers of one shape share a trace
def convolve(
    x: Float[Array, "B H W C"], kernel: Float[Array, "K K c O"], stride: int = 1
) -> Float[Array, "B h w O"]:
    """With K // 2 zeros on every side, as in PyTorch. `c` is C, or 1 if it is depthwise."""
    if kernel.shape[:3] == (1, 1, x.shape[3]):
        return products.project(x[:, ::stride, ::stride], kernel[0, 0])
    plain = functools.partial(
        jax.lax.conv_general_dilated,
        window_strides=(stride, stride),
        padding=[(side // 2, side // 2) for side in kernel.shape[:2]],
        dimension_numbers=_LAYOUT,
        feature_group_count=x.shape[3] // kernel.shape[2],
    )
    if kernel.shape[0] != kernel.shape[1]:
        return plain(x, kernel)
    on_cpu = functools.partial(convolve_on_cpu, stride=stride)
    return jax.lax.platform_dependent(x, kernel, cpu=on_cpu, default=plain)
