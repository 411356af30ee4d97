"""The public `window_attention`, and the choice of its implementation."""

import functools
import importlib
from typing import NamedTuple

import jax
from jaxtyping import Array, Float

from uvos_jax.ops import im2col, shifts
from uvos_jax.ops.mesh import on_each_shard, shard_count
from uvos_jax.ops.self_check import Function, checked

_PLAIN = {"im2col": im2col.window_attention, "xla": shifts.window_attention}
_PLATFORMS = {"hopper": "gpu", "tpu": "tpu"}
IMPLEMENTATIONS = (*_PLAIN, "hopper", "hopper_interpreted", "tpu", "tpu_interpreted")


class Configuration(NamedTuple):
    """Everything that decides whether a kernel's run on hardware speaks for another call."""

    device_kind: str
    jax_version: str
    dtype: str
    size: int
    shape: tuple[int, ...]  # one device's (batch, height, width, guide channels, value channels)


# Where the Hopper kernel and its gradient were both right and faster than XLA on real hardware.
# Add only lines that benchmarks/gpu_check.py has printed.
PROVEN_ON_HOPPER: frozenset[Configuration] = frozenset()


def configuration_of(guide: Array, values: Array, size: int) -> Configuration:
    batch, *rest = guide.shape
    shape = (batch // (shard_count(batch) or 1), *rest, values.shape[-1])
    device_kind = jax.devices()[0].device_kind
    return Configuration(device_kind, jax.__version__, values.dtype.name, size, shape)


@functools.partial(jax.jit, static_argnames=("size", "implementation"))
def window_attention(
    guide: Float[Array, "B H W d"],
    values: Float[Array, "B H W C"],
    size: int = 3,
    implementation: str | None = None,
) -> Float[Array, "B H W C"]:
    """Average `values` over each pixel's window, weighted by `guide`'s similarity to the centre.

    The weights are a softmax of scaled dot products over the `size` x `size` window. Both maps
    are zero-padded: a neighbour outside the picture has logit 0 and value 0.

    `implementation` is one of `IMPLEMENTATIONS`, or None for the fastest that is known to be
    right. A named one that cannot serve the call raises; it never falls back. A hardware kernel
    is tried against "xla" the first time that it meets a shape, and raises if they differ.
    """
    if guide.ndim != 4 or values.ndim != 4 or guide.shape[:3] != values.shape[:3]:
        raise ValueError(f"need [B,H,W,d] and [B,H,W,C], not {guide.shape} and {values.shape}")
    if guide.dtype != values.dtype or not jax.numpy.issubdtype(values.dtype, jax.numpy.floating):
        raise ValueError(f"need one floating-point type, not {guide.dtype} and {values.dtype}")
    if size < 1 or size % 2 == 0:
        raise ValueError(f"the window size must be odd and positive, not {size}")

    if implementation is None:
        proven = configuration_of(guide, values, size) in PROVEN_ON_HOPPER
        implementation = "hopper" if proven else "xla"
    if implementation not in IMPLEMENTATIONS:
        raise ValueError(
            f"implementation must be None or one of {IMPLEMENTATIONS}: {implementation!r}"
        )
    if implementation in _PLAIN:
        return _PLAIN[implementation](guide, values, size)

    hardware, _, interpreted = implementation.partition("_")
    module = importlib.import_module(f"uvos_jax.ops.{hardware}")  # Pallas is slow to import
    kernel: Function = functools.partial(
        module.window_attention, size=size, interpret=bool(interpreted)
    )
    if not interpreted:
        plain = functools.partial(shifts.window_attention, size=size)
        name = f"the {hardware} kernel of size {size}"
        kernel = checked(name, _PLATFORMS[hardware], kernel, plain)
    return on_each_shard(kernel, guide, values)
