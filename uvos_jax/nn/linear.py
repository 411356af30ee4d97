"""A dense layer over the last axis."""

from collections.abc import Iterable
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from uvos_jax.ops import products

ADAPTERS = ("low_rank_down", "low_rank_up")


class LowRankDense(nn.Module):
    """A frozen kernel plus a learned change of low rank, which starts at zero (Hu et al. 2022)."""

    features: int
    rank: int

    @nn.compact
    def __call__(self, x: Float[Array, "N C"]) -> Float[Array, "N features"]:
        random, zeros = nn.initializers.lecun_normal(), nn.initializers.zeros
        kernel = self.param("kernel", random, (x.shape[-1], self.features))
        bias = self.param("bias", zeros, (self.features,))
        down = self.param(ADAPTERS[0], random, (x.shape[-1], self.rank))
        up = self.param(ADAPTERS[1], zeros, (self.rank, self.features))
        # Adding to the kernel costs far less than a second pass over thousands of tokens.
        kernel = jax.lax.stop_gradient(kernel) + down @ up
        return products.matmul(x, kernel) + bias.astype(x.dtype)


def frozen_kernels(paths: Iterable[str]) -> set[str]:
    """Those of `paths`, such as `encoder_0/mlp_in/kernel`, that `LowRankDense` holds fixed."""
    return {p.removesuffix(ADAPTERS[1]) + "kernel" for p in paths if p.endswith(f"/{ADAPTERS[1]}")}


def linear(
    x: Float[Array, "*batch C"], features: int, name: str, low_rank: int = 0, **options: Any
) -> Float[Array, "*batch features"]:
    """Add `nn.Dense`, or with `low_rank` a `LowRankDense`, to the calling module, in `x`'s type.

    It runs on rows, because XLA's CPU gradient is ten times slower with several batch axes.
    """
    options |= {"dtype": x.dtype, "dot_general": products.dot_general}
    layer = (
        LowRankDense(features, low_rank, name=name)
        if low_rank
        else nn.Dense(features, name=name, **options)
    )
    return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], features)
