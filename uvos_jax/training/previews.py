"""Pictures of what the network is given, for TensorBoard."""

import functools

import jax
import jax.numpy as jnp

from uvos_jax.cues.flow_picture import flow_picture
from uvos_jax.training.input.augmentation import Augmentation, Sample, augment

SHOWN = 4


@functools.partial(jax.jit, static_argnums=0)
def preview(settings: Augmentation, batch: Sample) -> jax.Array:
    """A row for each of the first samples: its frame, flow, depth if any, and truth."""

    def row(sample: Sample) -> jax.Array:
        frame, flow, depth, truth = augment(settings, sample)
        greys = [jnp.dstack([x] * 3) for x in (depth, 255 * truth) if x is not None]
        return jnp.hstack([frame, 255 * flow_picture(flow), *greys])

    rows = jax.vmap(row)(jax.tree.map(lambda x: x[0, :SHOWN], batch))
    return rows.reshape(-1, *rows.shape[2:]).astype(jnp.uint8)
