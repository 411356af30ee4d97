"""Data parallelism: every device holds all the parameters and a slice of the batch."""

from collections.abc import Sequence

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from uvos_jax.errors import InputError


def data_mesh(batch_size: int, devices: Sequence[jax.Device] | None = None) -> Mesh:
    devices = devices or jax.local_devices()
    if batch_size % len(devices):
        raise InputError(
            f"config.batch_size ({batch_size}) must be a multiple of the {len(devices)} devices"
        )
    return jax.make_mesh((len(devices),), ("batch",), (AxisType.Auto,), devices=devices)


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_batch(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec("batch"))
