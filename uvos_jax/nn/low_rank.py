"""Low-rank adaptation (Hu et al. 2022): a frozen kernel plus a learned change."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, Float

ADAPTERS = ("low_rank_down", "low_rank_up")


class LowRank(nn.Module):
    """Wraps an `nn.Dense`. The change starts at zero, and is stored beside the layer's kernel."""

    layer: nn.Dense
    rank: int

    @nn.compact
    def __call__(self, x: Float[Array, "*batch C"]) -> Float[Array, "*batch features"]:
        down = self.param(ADAPTERS[0], nn.initializers.lecun_normal(), (x.shape[-1], self.rank))
        up = self.param(ADAPTERS[1], nn.initializers.zeros, (self.rank, self.layer.features))

        def with_change(x: Array, kernel: Array, bias: Array | None, **options: Any) -> list[Any]:
            # Adding to the kernel costs far less than a second pass over thousands of tokens.
            kernel = jax.lax.stop_gradient(kernel) + down @ up
            return self.layer.promote_dtype(x, kernel, bias, **options)

        adapted = self.layer.clone(parent=self, name="adapted", promote_dtype=with_change)
        nn.share_scope(self, adapted)
        return adapted(x)


def wrapping_layers_of(
    owners: tuple[type[nn.Module], ...], rank: int
) -> AbstractContextManager[None]:
    """A context in which modules of these classes have their `nn.Dense` layers in `LowRank`."""

    def wrap(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        is_dense = isinstance(layer, nn.Dense) and context.method_name == "__call__"
        if rank and is_dense and isinstance(layer.parent, owners):
            call = LowRank(layer.clone(name=None), rank, parent=layer.scope)
        return call(*args, **kwargs)

    return nn.intercept_methods(wrap)


def frozen_kernels(paths: Iterable[str]) -> set[str]:
    """Those of `paths`, such as `encoder_0/mlp_in/kernel`, that `LowRank` holds fixed."""
    return {p.removesuffix(ADAPTERS[1]) + "kernel" for p in paths if p.endswith(f"/{ADAPTERS[1]}")}
