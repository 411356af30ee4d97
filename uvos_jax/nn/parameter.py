"""Declaring a parameter without paying for its initializer on every trace."""

import flax.linen as nn
import jax


def parameter(
    module: nn.Module, name: str, initializer: nn.initializers.Initializer, *shape: int
) -> jax.Array:
    """`module.param`, which checks a shape by tracing the initializer: 40% of a network's trace."""
    stored: jax.Array = module.get_variable("params", name)
    if getattr(stored, "shape", None) == shape:
        return stored
    return module.param(name, initializer, shape)
