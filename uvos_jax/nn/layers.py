"""Flax's own layers, set to compute in their input's type and to use the products of `ops`."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
from jaxtyping import Array

from uvos_jax.nn import parameter
from uvos_jax.ops import convolution, products


def in_type_of_input(*arrays: Any, dtype: Any = None, inexact: bool = True) -> list[Any]:
    """A layer's `promote_dtype`. Flax's would turn bfloat16 maps into its parameters' float32."""
    x: Array = arrays[0]
    return nn.dtypes.promote_dtype(*arrays, dtype=dtype or x.dtype, inexact=inexact)


Dense = functools.partial(
    nn.Dense, promote_dtype=in_type_of_input, dot_general=products.dot_general
)


def Conv(
    features: int, size: int = 3, stride: int = 1, joined: Sequence[Array] = (), **options: Any
) -> nn.Conv:
    """With PyTorch's initial scale, and its padding, which differs from `SAME` at stride 2.

    If its input will be the `join` of some maps, it is faster when it is given them as `joined`.
    """
    return parameter.Conv(
        features,
        (size, size),
        stride,
        padding=size // 2,
        kernel_init=nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform"),
        promote_dtype=in_type_of_input,
        conv_general_dilated=functools.partial(convolution.conv_general_dilated, joined=joined),
        **options,
    )
