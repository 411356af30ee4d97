"""What is done differently on CPUs."""

import functools
import platform

import jax
import jax.numpy as jnp
from numpy._core._multiarray_umath import __cpu_features__

# Leaves matrix products to Eigen. From JAX 0.12 on, XLA also gives YNNPACK the transposed ones of
# a gradient, which take it up to 60% longer.
EIGEN_PRODUCTS = {
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_REDUCE,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"
    )
}


def has_fast_bfloat16() -> bool:
    """Whether products of bfloat16 factors take half the time: YNNPACK's, with AVX-512 BF16."""
    return _is_x86_with_ynnpack() and __cpu_features__.get("AVX512BF16", False)


def _is_x86_with_ynnpack() -> bool:
    on_x86 = jax.default_backend() == "cpu" and platform.machine() == "x86_64"
    return on_x86 and jax.__version_info__ >= (0, 12)


@functools.cache
def compiler_options() -> dict[str, str] | None:
    """For the outermost `jax.jit`. None where they were not seen to help, or are not known."""
    if not _is_x86_with_ynnpack():
        return None
    try:  # a later XLA may drop an experimental option
        jax.jit(lambda: 0, compiler_options=EIGEN_PRODUCTS).lower().compile()
    except (jax.errors.JaxRuntimeError, ValueError):
        return None
    return EIGEN_PRODUCTS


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
