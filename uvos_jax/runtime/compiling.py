"""Compiler options, for the outermost `jax.jit`."""

import functools
from typing import Any

import jax

from uvos_jax.runtime import devices

# Leaves matrix products to Eigen. XLA would also give YNNPACK the transposed ones of a gradient,
# which take it up to 60% longer.
EIGEN_PRODUCTS = {
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_REDUCE,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"
    )
}
WIDE_VECTORS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}  # bits; XLA's default is 256


@functools.cache
def compiler_options(eigen_products: bool = True) -> dict[str, Any] | None:
    """None where no option was seen to help. Eigen has no bfloat16 products."""
    if not devices.is_x86_with_ynnpack():
        return None
    options = WIDE_VECTORS | (EIGEN_PRODUCTS if eigen_products else {})
    try:  # a later XLA may drop an experimental option
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError, ValueError:
        return None
    return options
