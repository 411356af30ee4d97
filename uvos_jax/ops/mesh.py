"""The one-axis mesh over which batches are cut."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec


def batch_mesh(devices: Sequence[Any]) -> Mesh:
    return Mesh(np.array(devices), ("batch",), axis_types=(AxisType.Auto,))


def along(mesh: Mesh, axis: int | None) -> NamedSharding:
    """Cut one axis over the devices. None gives every device a whole copy."""
    return NamedSharding(mesh, PartitionSpec(*() if axis is None else [*[None] * axis, "batch"]))


def shard_count(batch: int) -> int | None:
    """How many parts the current mesh cuts a batch into. None if there is no mesh to cut over."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty or mesh.manual_axes:
        return None
    return 1 if batch % mesh.size else mesh.size


def on_each_shard(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """For kernels and loops, which XLA cannot partition: it would gather the whole batch."""
    if not (shards := shard_count(len(arrays[0]))):
        return function(*arrays)
    spec = PartitionSpec(jax.sharding.get_abstract_mesh().axis_names if shards > 1 else None)
    return jax.shard_map(function, in_specs=spec, out_specs=spec, check_vma=False)(*arrays)
