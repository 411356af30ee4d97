"""Inverse depth from MiDaS (DPT-Large)."""

import functools
import threading
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from uvos_jax.cues.cache import CueCache, digest, precision_mark
from uvos_jax.media.pictures import File, read_frame
from uvos_jax.models.dpt import Dpt
from uvos_jax.models.network import Variables
from uvos_jax.runtime.batching import default_batch_size, stack_padded
from uvos_jax.runtime.precision import Precision
from uvos_jax.runtime.threads import map_ahead
from uvos_jax.weights.estimators import dpt_file, read_dpt


@functools.partial(jax.jit, static_argnums=(0, 1))
def _estimate(
    network: Dpt, dtype: np.dtype, variables: Variables, pictures: jax.Array
) -> jax.Array:
    return network.apply(variables, (pictures / 127.5 - 1).astype(dtype))  # type: ignore[return-value]


class Midas:
    """Reads its 1.4 GB of weights, from `own_copy` or the hub, only when a map is needed."""

    def __init__(self, own_copy: str | Path | None = None, precision: str | None = None) -> None:
        self.own_copy, self.dtype = own_copy, Precision.choose(precision).dtype
        self.batch_size = default_batch_size()
        self._loading = threading.Lock()

    @functools.cached_property
    def _model(self) -> tuple[Dpt, Variables]:
        network, variables = read_dpt(dpt_file(self.own_copy))
        return network, jax.device_put(variables)

    def __call__(self, frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        """A square float32 map for each uint8 RGB frame, whatever the frame's shape."""
        with self._loading:
            network, variables = self._model
        size = (network.side, network.side)

        def square(frame: np.ndarray) -> np.ndarray:
            return np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR))

        squares = stack_padded([*map_ahead(square, frames)], self.batch_size)
        depths = _estimate(network, self.dtype, variables, squares)
        return list(np.asarray(depths, np.float32)[: len(frames)])

    def fill_cache(self, files: Sequence[File]) -> int:
        """Estimate the maps that the cache lacks, and return how many that was."""
        return self.cached.fill(files, self.batch_size, 1, "Depth") if files else 0

    @functools.cached_property
    def cached(self) -> CueCache[File]:
        """The same for frame files, through the cache."""
        key = digest([dpt_file(self.own_copy)]) if self.own_copy else "dpt-large"
        return CueCache(
            f"depth-{key}{precision_mark(self.dtype)}",
            lambda f: [f],
            lambda files: self([*map_ahead(read_frame, files)]),
        )
