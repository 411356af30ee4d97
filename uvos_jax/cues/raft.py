"""RAFT as a flow estimator."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from uvos_jax.cues.cache import digest, precision_mark
from uvos_jax.models.network import Variables
from uvos_jax.models.raft import Raft
from uvos_jax.runtime.batching import default_batch_size, stack_padded
from uvos_jax.runtime.precision import Precision
from uvos_jax.weights.estimators import read_raft


@functools.partial(jax.jit, static_argnums=(0, 1))
def _estimate(
    network: Raft, dtype: np.dtype, variables: Variables, pictures: jax.Array, pairs: jax.Array
) -> jax.Array:
    height, width = pictures.shape[1:3]
    margins = [(0, 0), *[(0, max(128 - side, -side % 8)) for side in (height, width)], (0, 0)]
    scaled = (jnp.pad(pictures, margins, "edge") / 127.5 - 1).astype(dtype)
    flow: Any = network.apply(variables, scaled, pairs)
    return flow[:, :height, :width]


class RaftFlow:
    threads: int | None = 2  # one batch's copies overlap the other's arithmetic

    def __init__(self, file: Path, precision: str | None = None) -> None:
        self.dtype = Precision.choose(precision).dtype
        self.network, variables = read_raft(file)
        self.variables = jax.device_put(variables)
        size = "large" if self.network.large else "small"
        self.key = f"raft-{size}-{digest([file])[:12]}{precision_mark(self.dtype)}"
        self.batch_size = default_batch_size()

    def __call__(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
        pictures = {id(picture): picture for pair in pairs for picture in pair}
        places = [np.array([list(pictures).index(id(p)) for p in pair]) for pair in pairs]
        # Two shapes are compiled: for a run of frames with a partner at each end, and for any.
        room = min(self.batch_size + 2, 2 * self.batch_size)
        room = room if len(pictures) <= room else 2 * self.batch_size
        inputs = stack_padded([*pictures.values()], room), stack_padded(places, self.batch_size)
        flows = _estimate(self.network, self.dtype, self.variables, *inputs)
        return list(np.asarray(flows)[: len(pairs)])
