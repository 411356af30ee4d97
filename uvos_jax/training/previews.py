"""Pictures of what the network is given, for TensorBoard."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from uvos_jax.cues.flow_picture import flow_picture
from uvos_jax.training.input.augmentation import Augmentation, Sample, augment
from uvos_jax.training.input.encoded import Encoded
from uvos_jax.training.input.taught import Taught

SHOWN = 4


def preview(config: ConfigDict, batch: Sample | Encoded | Taught) -> jax.Array | np.ndarray:
    """Of cached views, it shows the crops."""
    if isinstance(batch, Sample):
        return _augmented(Augmentation(**config.augmentation), batch)
    frame, flow, truth = (x[0, :SHOWN] for x in (batch.frame, batch.flow, batch.truth))
    return np.vstack([*np.concatenate([frame, flow, np.stack([truth] * 3, -1)], 2)])


@functools.partial(jax.jit, static_argnums=0)
def _augmented(settings: Augmentation, batch: Sample) -> jax.Array:
    """A row for each of the first samples: its frame, flow, depth if any, and truth."""

    def row(sample: Sample) -> jax.Array:
        frame, flow, depth, truth = augment(settings, sample)
        greys = [jnp.dstack([x] * 3) for x in (depth, 255 * truth) if x is not None]
        return jnp.hstack([frame, 255 * flow_picture(flow), *greys])

    rows = jax.vmap(row)(jax.tree.map(lambda x: x[0, :SHOWN], batch))
    return rows.reshape(-1, *rows.shape[2:]).astype(jnp.uint8)
