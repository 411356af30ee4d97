"""What is known of the NVIDIA GPU at hand."""

import jax


def compute_capability() -> float:
    """That of the default device, such as 9.0 for an H100. It is 0 for any other make."""
    device = jax.local_devices()[0]
    return float(device.compute_capability) if "cuda" in device.client.platform_version else 0
