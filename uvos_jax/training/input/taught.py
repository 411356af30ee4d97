"""Batches for a student: the pictures of its teacher's cached views, with the teacher's maps."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8
from ml_collections import ConfigDict

from uvos_jax.cues.cache import CueCache
from uvos_jax.cues.resample import resize_picture
from uvos_jax.errors import InputError
from uvos_jax.inference.preprocessing import normalised
from uvos_jax.media.pictures import MemoryFile
from uvos_jax.models.network import Variables
from uvos_jax.training.config import has_views
from uvos_jax.training.input.encoded import pictures_of
from uvos_jax.training.input.view_pipeline import ViewPipeline
from uvos_jax.training.input.views import View, ViewCache
from uvos_jax.weights import Model
from uvos_jax.weights.tensors import fingerprint

MAP_STRIDE = 2  # of the stored maps: the teacher's last layer is no finer


class Taught(NamedTuple):
    frame: UInt8[Array, "H W 3"]
    flow: UInt8[Array, "H W 3"]  # as a picture
    truth: UInt8[Array, "H W"]
    teacher_logits: Float[Array, "H W"]


class TaughtPipeline(ViewPipeline):
    """The views are those of the teacher's own recipe, so a cache that it left is used again."""

    def __init__(self, config: ConfigDict, data: str | Path | None, teacher: Model) -> None:
        if not has_views(teacher.network):
            raise InputError(
                f"{config.teacher} has no frozen encoder and coarse head, so its views cannot be "
                "cached; set config.views=None"
            )
        super().__init__(config, data, teacher)
        network = teacher.network.for_precision(config.precision)
        self.cache = ViewCache(config, teacher.variables, network)
        self._teach = functools.partial(
            jax.jit(_logits, static_argnums=(0, 1), compiler_options=network.compiler_options()),
            network,
            teacher.preprocessing,
            self.cache.variables,
        )
        self._maps = CueCache[View](
            f"teacher-{fingerprint(jax.tree.leaves(teacher.variables))[:12]}-{self.cache.folder.name}",
            lambda view: [MemoryFile("view", f"{view.name}{view.depth_source}".encode())],
            lambda views: map(self._map, views),
        )

    def use_encoder(self, variables: Variables) -> None:
        """The student's weights have no bearing on the views."""

    def fill_caches(self, first_step: int = 0) -> Iterator[str]:
        yield from super().fill_caches(first_step)
        count = self._maps.fill(self.views_from(first_step), 1, None, "Teacher")
        yield f"teacher's maps: {count} computed now"

    def sample(self, position: int) -> Taught:  # type: ignore[override]
        config, rng = self.config, np.random.default_rng([self.config.seed, position])
        sizes = config.sizes or (config.size,)
        size = sizes[position // config.batch_size % len(sizes)]
        view, _ = self.view(self.order[position])
        logits = self._maps([view])[0].astype(np.float32)
        layers = *pictures_of(self.entries(position, rng)), logits
        return Taught._make(resize_picture(layer, size) for layer in layers)

    def _map(self, view: View) -> np.ndarray:
        """The teacher sees all of a view's cues, even where the student's are blanked."""
        entries = [
            self.cache.read(view if modality in view.modalities else self.blank, modality)
            for modality in range(2 + self.uses_depth)
        ]
        features = [entry["tokens"] * entry["scales"] for entry in entries]
        frame, flow, truth = pictures_of(entries)
        size = truth.shape[0] // MAP_STRIDE, truth.shape[1] // MAP_STRIDE
        return resize_picture(np.asarray(self._teach(features, frame, flow)), size)


def _logits(
    network: Any, preprocessing: Any, variables: Variables, features: list[Array], *pictures: Array
) -> Array:
    frame, flow = normalised(preprocessing, [p[None] / 255 for p in pictures], np.float32)
    maps = network.apply(variables, [x[None] for x in features], frame.shape[1:3], method="decode")
    return network.apply(variables, maps, frame, flow, method="segment")[0]
