"""Matrix products that take bfloat16 factors on a CPU, where XLA ignores JAX's setting for it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def rounding(on: bool) -> AbstractContextManager[Any]:
    """A context in which the products here take bfloat16 factors, if `on`."""
    return jax.default_matmul_precision("bfloat16") if on else nullcontext()


def rounds(x: Array) -> bool:
    """Whether `x` is float32, under `jax.default_matmul_precision("bfloat16")`."""
    return jax.config.jax_default_matmul_precision == "bfloat16" and x.dtype == jnp.float32


def factor(x: Array) -> Array:
    """Round float32 to bfloat16 under `jax.default_matmul_precision("bfloat16")`."""
    return x.astype(jnp.bfloat16) if rounds(x) else x


def matmul(a: Array, b: Array) -> Array:
    return jnp.matmul(factor(a), factor(b.astype(a.dtype)), preferred_element_type=a.dtype)


def project(x: Float[Array, "*batch C"], kernel: Float[Array, "C O"]) -> Float[Array, "*batch O"]:
    """`x @ kernel` on rows, as XLA's CPU gradient is ten times slower with several batch axes."""
    return matmul(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], kernel.shape[1])


def dot_general(a: Array, b: Array, dimensions: Any, precision: Any = None) -> Array:
    """For `nn.Dense`. The result has `a`'s type."""
    if b.ndim == 2 and dimensions == (((a.ndim - 1,), (0,)), ((), ())) and precision is None:
        return project(a, b)
    return jax.lax.dot_general(factor(a), factor(b), dimensions, precision, a.dtype)
