"""What is done differently on NVIDIA GPUs."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from uvos_jax.ops import cpu

# XLA leaves convolutions out of CUDA graphs, so a small batch would wait on launches. A list
# replaces XLA's default one, which is therefore repeated.
GRAPH_OPTIONS = {
    "xla_gpu_enable_command_buffer": (
        "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONDITIONAL,DYNAMIC_SLICE_FUSION,CONVOLUTION"
    ),
    "xla_gpu_graph_min_graph_size": 1,
}


def compute_capability() -> float:
    """That of the default device, such as 9.0 for an H100. It is 0 for any other make."""
    device = jax.local_devices()[0]
    return float(device.compute_capability) if "cuda" in device.client.platform_version else 0


@functools.cache
def jit_as_one_graph(function: Callable[..., Any], static_argnums: tuple[int, ...] = ()) -> Any:
    """`jax.jit` for inference. The result cannot be called inside another `jit`."""
    options = GRAPH_OPTIONS if compute_capability() else cpu.compiler_options()
    return jax.jit(function, static_argnums=static_argnums, compiler_options=options)
