"""Matrix products that take bfloat16 factors on a CPU, where XLA ignores JAX's setting for it."""

from typing import Any

import jax
import jax.numpy as jnp


def factor(x: jax.Array) -> jax.Array:
    """Round float32 to bfloat16 under `jax.default_matmul_precision("bfloat16")`."""
    rounds = jax.config.jax_default_matmul_precision == "bfloat16" and x.dtype == jnp.float32
    return x.astype(jnp.bfloat16) if rounds else x


def dot_general(a: jax.Array, b: jax.Array, dimensions: Any, precision: Any = None) -> jax.Array:
    """For `nn.Dense`. The result has `a`'s type."""
    return jax.lax.dot_general(factor(a), factor(b), dimensions, precision, a.dtype)


def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(factor(a), factor(b.astype(a.dtype)), preferred_element_type=a.dtype)
