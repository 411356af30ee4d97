"""The stage that gives key frames their logits."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.inference.record import Record, on_key_frames
from uvos_jax.models import Network
from uvos_jax.models.network import Variables
from uvos_jax.ops.mesh import along, batch_mesh
from uvos_jax.runtime.batching import stack_padded
from uvos_jax.runtime.devices import on_accelerator
from uvos_jax.runtime.precision import Precision
from uvos_jax.settings import Settings
from uvos_jax.weights import Model, Preprocessing


def _logits(
    network: Network,
    preprocessing: Preprocessing,
    dtype: np.dtype,
    flip: bool,
    variables: Variables,
    frame: jax.Array,
    flow: jax.Array,
    depth: jax.Array | None = None,
) -> jax.Array:
    def run(frame: jax.Array, flow: jax.Array, depth: jax.Array | None) -> jax.Array:
        return network.apply(variables, *network_inputs(preprocessing, frame, flow, depth, dtype))  # type: ignore[return-value]

    logits = run(frame, flow, depth)
    if flip:
        frame, flow, depth = jax.tree.map(lambda x: x[:, :, ::-1], (frame, flow, depth))
        logits = (logits + run(frame, flow * np.float32([-1, 1]), depth)[:, :, ::-1]) / 2
    return logits


@functools.cache
def jitted_logits(network: Network) -> Any:
    return jax.jit(_logits, static_argnums=range(4), compiler_options=network.compiler_options())


class NetworkStage:
    """The `devices` share each batch."""

    def __init__(
        self, model: Model, settings: Settings, batch_size: int, devices: Sequence[Any]
    ) -> None:
        network = model.network.for_precision(settings.precision)
        dtype = Precision.choose(settings.precision).dtype
        self._mesh = batch_mesh(devices)
        self.batch_size = batch_size + -batch_size % self._mesh.size
        variables = jax.device_put(model.variables, along(self._mesh, None))
        self.model = Model(network, variables, model.preprocessing)
        self._logits = functools.partial(
            jitted_logits(network), network, model.preprocessing, dtype, settings.flip, variables
        )

    def __call__(self, records: Iterable[Record], gap: int = 1) -> Iterator[Record]:
        # With two, one batch's copies overlap the other's arithmetic. On a CPU, their scratch
        # blocks would fragment the heap as the video goes on.
        threads = 2 if on_accelerator() else 1
        return on_key_frames(self._run, records, self.batch_size, threads, gap)

    def _run(self, batch: list[Record]) -> None:
        rows = ([x for x in (r.picture, r.flow, r.depth) if x is not None] for r in batch)
        inputs = [stack_padded(column, self.batch_size) for column in zip(*rows, strict=True)]
        inputs = jax.device_put(inputs, along(self._mesh, 0))
        with jax.set_mesh(self._mesh):
            logits = self._logits(*inputs)
        for record, own in zip(batch, np.asarray(logits), strict=False):
            record.logits, record.flow, record.depth = own, None, None
