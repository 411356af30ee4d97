"""A dense layer over the last axis."""

import flax.linen as nn
from jaxtyping import Array, Float


def linear(
    x: Float[Array, "*batch C"], features: int, name: str, **options: object
) -> Float[Array, "*batch features"]:
    """Add `nn.Dense` to the calling module, in `x`'s type.

    It runs on rows, because XLA's CPU gradient is ten times slower with several batch axes.
    """
    layer = nn.Dense(features, dtype=x.dtype, name=name, **options)  # type: ignore[arg-type]
    return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], features)
