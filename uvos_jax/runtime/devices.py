"""What is known of the device at hand."""

import platform

import jax
from numpy._core._multiarray_umath import __cpu_features__


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def compute_capability() -> float:
    """That of the default device, such as 9.0 for an H100. It is 0 for any other make."""
    device = jax.local_devices()[0]
    return float(device.compute_capability) if "cuda" in device.client.platform_version else 0


def is_x86_with_ynnpack() -> bool:
    """Whether XLA hands products to YNNPACK, on the only kind of CPU where that was measured."""
    return not on_accelerator() and platform.machine() == "x86_64"


def is_cpu_with_bfloat16() -> bool:
    """Whether products of bfloat16 factors take half the time: YNNPACK's, with AVX-512 BF16."""
    return is_x86_with_ynnpack() and __cpu_features__.get("AVX512BF16", False)
