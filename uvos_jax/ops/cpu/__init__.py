"""Forms that are faster on a CPU. Each is tested against the plain form that it stands for.

The form is chosen when a program is lowered, so one that is exported for a GPU has none of them.
"""

import jax


def materialised(x: jax.Array) -> jax.Array:
    """On a CPU, keep XLA from fusing `x` into its users, or its gradient into theirs."""
    return jax.lax.platform_dependent(x, cpu=jax.lax.optimization_barrier, default=lambda x: x)


def as_bits(x: jax.Array) -> jax.Array:
    """For padding and joining bfloat16, which XLA would do in float32. It has no gradient."""
    return x.view("uint16") if x.dtype == "bfloat16" else x
