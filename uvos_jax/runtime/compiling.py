"""Compiler options, for the outermost `jax.jit`."""

import functools

import jax

from uvos_jax.runtime import devices

# Leaves matrix products to Eigen. From JAX 0.12 on, XLA also gives YNNPACK the transposed ones of
# a gradient, which take it up to 60% longer.
EIGEN_PRODUCTS = {
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_REDUCE,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"
    )
}


@functools.cache
def compiler_options(bfloat16_products: bool = False) -> dict[str, str] | None:
    """None where no option was seen to help."""
    if bfloat16_products or not devices.is_x86_with_ynnpack():  # Eigen has no bfloat16
        return None
    try:  # a later XLA may drop an experimental option
        jax.jit(lambda: 0, compiler_options=EIGEN_PRODUCTS).lower().compile()
    except (jax.errors.JaxRuntimeError, ValueError):
        return None
    return EIGEN_PRODUCTS
