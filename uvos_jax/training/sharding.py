"""Data parallelism over all devices of all processes, and optionally a sharded state."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from uvos_jax.errors import InputError
from uvos_jax.ops.mesh import along, batch_mesh

MIN_SHARDED_SIZE = 256  # smaller arrays cost more to gather than to copy


def data_mesh(batch_size: int, accumulate: int = 1, devices: Sequence[Any] | None = None) -> Mesh:
    """The devices are in order of process, so each process owns one stretch of a batch."""
    devices = sorted(devices or jax.devices(), key=lambda device: (device.process_index, device.id))
    if batch_size % (len(devices) * accumulate):
        parts = f"{len(devices)} devices" + f" times config.accumulate ({accumulate})" * (
            accumulate > 1
        )
        raise InputError(
            f"config.batch_size ({batch_size}) is global, and must be a multiple of {parts}"
        )
    return batch_mesh(devices)


def state_shardings(mesh: Mesh, state: Any, shard: bool) -> Any:
    def choose(leaf: Any) -> NamedSharding:
        axes = [axis for axis, length in enumerate(leaf.shape) if length % mesh.size == 0]
        cut = shard and axes and leaf.size >= MIN_SHARDED_SIZE
        return along(mesh, axes[-1] if cut else None)

    return jax.tree.map(choose, state)


def distribute(tree: Any, shardings: Any) -> Any:
    """Place host arrays that every process holds alike."""

    def place(x: np.ndarray, sharding: NamedSharding) -> jax.Array:
        return jax.make_array_from_callback(x.shape, sharding, lambda index: x[index])

    return jax.tree.map(place, tree, shardings)


def collect(tree: Any, mesh: Mesh) -> Any:
    """Whole host arrays, on every process."""
    if not all(x.is_fully_addressable or x.is_fully_replicated for x in jax.tree.leaves(tree)):
        tree = jax.jit(_identity, out_shardings=along(mesh, None))(tree)
    return jax.tree.map(np.array, tree)


def _identity(tree: Any) -> Any:
    return tree
