"""What is done differently on CPUs."""

import jax
import jax.numpy as jnp


def prefers_single_heads(batch: int) -> bool:
    """JAX 0.10 makes one slow fusion of a lone sample's attention, despite `materialised`."""
    return batch == 1 and jax.default_backend() == "cpu" and jax.__version_info__ < (0, 11)


def materialised(x: jax.Array) -> jax.Array:
    """On a CPU, keep XLA from fusing `x` into its users, or its gradient into theirs."""
    return jax.lax.optimization_barrier(x) if jax.default_backend() == "cpu" else x


def computed_once(x: jax.Array) -> jax.Array:
    """`materialised` for small arrays. It may cost a copy, but holds in JAX 0.10 too."""
    if jax.default_backend() != "cpu":
        return x
    return jax.lax.cond(jax.lax.optimization_barrier(True), lambda x: x, jnp.zeros_like, x)
