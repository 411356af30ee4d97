"""Fitting a call to the Hopper kernels: their limits, padding, sharding and the gradient rule."""

import functools

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jaxtyping import Array, Float

from uvos_jax.ops import hopper_kernels as kernels

MAX_SIZE = kernels.STRIP - kernels.TILE + 1
MAX_COPY_WIDTH = 256  # of one transfer to shared memory
SHARED_BYTES = 220 * 1024  # an H100 block has 227 KiB, and alignment takes a little


def window_attention(
    guide: Float[Array, "B H W d"], values: Float[Array, "B H W C"], size: int, interpret: bool
) -> Float[Array, "B H W C"]:
    _check_support(values, size, interpret)
    depth, channels = _round_up(guide.shape[-1], kernels.LANES), _round_up(values.shape[-1], 32)
    groups = [
        group
        for group in range(32, MAX_COPY_WIDTH + 1, 32)
        if channels % group == 0
        and kernels.shared_bytes(size, depth, group, values.dtype.itemsize) <= SHARED_BYTES
    ]
    if not groups or depth > MAX_COPY_WIDTH:
        raise NotImplementedError(
            f"the Hopper kernel cannot hold {guide.shape[-1]} guide channels at window size {size}"
        )
    geometry = kernels.Geometry(
        *guide.shape[1:3], size, guide.shape[-1] ** -0.5, groups[-1], interpret
    )

    def on_one_device(guide: Array, values: Array) -> Array:
        pixels = values.size // values.shape[-1]

        def flat(x: Array, width: int) -> Array:
            return jnp.pad(x.reshape(pixels, -1), ((0, -pixels % 8), (0, width - x.shape[-1])))

        result = _attend(geometry, flat(guide, depth), flat(values, channels))
        return result[:pixels, : values.shape[-1]].reshape(values.shape)

    # XLA cannot partition a kernel, and would gather the whole batch on every device.
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty or mesh.manual_axes:
        return on_one_device(guide, values)
    spec = PartitionSpec(mesh.axis_names if len(guide) % mesh.size == 0 else None)
    return jax.shard_map(on_one_device, in_specs=spec, out_specs=spec, check_vma=False)(
        guide, values
    )


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def _check_support(values: Array, size: int, interpret: bool) -> None:
    device = jax.devices()[0]
    capability = getattr(device, "compute_capability", "") if device.platform == "gpu" else "9.0"
    limits = {
        f"JAX 0.11 or newer, not {jax.__version__}": jax.__version_info__ >= (0, 11),
        f"bfloat16 or float32, not {values.dtype}": values.dtype in (jnp.bfloat16, jnp.float32),
        f"a window of at most {MAX_SIZE}, not {size}": size <= MAX_SIZE,
        # Without any GPU the call may still be lowered for one. Running it then raises.
        f"a Hopper GPU, not {device.device_kind}": interpret or capability == "9.0",
    }
    if unmet := [need for need, met in limits.items() if not met]:
        raise NotImplementedError(f"the Hopper kernel needs {'; and '.join(unmet)}")


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(geometry: kernels.Geometry, guide: Array, values: Array) -> Array:
    return kernels.forward(geometry, guide, values)[0]


def _forward(
    geometry: kernels.Geometry, guide: Array, values: Array
) -> tuple[Array, tuple[Array, ...]]:
    result, log_total = kernels.forward(geometry, guide, values)
    return result, (guide, values, result, log_total)


def _backward(
    geometry: kernels.Geometry, saved: tuple[Array, ...], cotangent: Array
) -> tuple[Array, Array]:
    guide, values, result, log_total = saved
    return kernels.backward(geometry, guide, values, result, log_total, cotangent)


_attend.defvjp(_forward, _backward)
