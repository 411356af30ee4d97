"""RAFT as a flow estimator."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from uvos_jax.cues.batches import compute_type, default_batch_size, stack_padded
from uvos_jax.cues.cache import digest
from uvos_jax.models.network import Variables
from uvos_jax.models.raft import Raft
from uvos_jax.weights.estimators import read_raft


@functools.partial(jax.jit, static_argnums=0)
def _estimate(
    network: Raft, variables: Variables, first: jax.Array, second: jax.Array
) -> jax.Array:
    height, width = first.shape[1:3]
    margins = [(0, 0), *[(0, max(128 - side, -side % 8)) for side in (height, width)], (0, 0)]
    pair = [
        (jnp.pad(x, margins, "edge") / 127.5 - 1).astype(compute_type()) for x in (first, second)
    ]
    flow: Any = network.apply(variables, *pair)
    return flow[:, :height, :width]


class RaftFlow:
    threads: int | None = 1

    def __init__(self, file: Path) -> None:
        self.network, variables = read_raft(file)
        self.variables = jax.device_put(variables)
        self.key = f"raft-{'large' if self.network.large else 'small'}-{digest([file])[:12]}"
        self.batch_size = default_batch_size()

    def __call__(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
        first, second = (stack_padded(side, self.batch_size) for side in zip(*pairs, strict=True))
        return list(
            np.asarray(_estimate(self.network, self.variables, first, second))[: len(pairs)]
        )
