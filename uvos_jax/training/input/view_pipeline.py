"""A recipe's batches from cached views, for a network whose encoder is frozen."""

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from uvos_jax.cues import stills
from uvos_jax.errors import InputError
from uvos_jax.models.network import Variables
from uvos_jax.runtime.threads import map_ahead
from uvos_jax.training.input import cluttering, composing
from uvos_jax.training.input.encoded import Encoded, encoded_sample
from uvos_jax.training.input.examples import Example
from uvos_jax.training.input.order import COMPOSED, Key, first_uses
from uvos_jax.training.input.pipeline import Pipeline
from uvos_jax.training.input.views import DEPTH, FLOW, FRAME, Entry, View, ViewCache
from uvos_jax.weights import Model


class ViewPipeline(Pipeline):
    """A view follows from its example's bytes, its number and the seed, and not from the run.

    `use_encoder` comes before any batch.
    """

    def __init__(
        self, config: ConfigDict, data: str | Path | None = None, teacher: Model | None = None
    ) -> None:
        super().__init__(config, data, teacher)
        self.loader.keeps_flow = False  # the views hold it
        self._views: dict[Key, tuple[View, float]] = {}
        self._decoys = [key for key in self.all_keys if self._is_still(key)] or self.all_keys
        cues = (FLOW, DEPTH)[: 1 + self.uses_depth]
        self.blank = View("blank", cues, self.loader.blank_sample)

    def use_encoder(self, variables: Variables) -> None:
        self.cache = ViewCache(self.config, variables)

    def views_from(self, first_step: int) -> list[View]:
        """Those that the remaining steps take."""
        positions = np.arange(first_step * self.config.batch_size, len(self.order))
        keys = list(dict.fromkeys(first_uses(self.legs, self.order, positions, with_composed=True)))
        return [view for view, _ in map_ahead(self.view, keys)]

    def fill_caches(self, first_step: int = 0) -> Iterator[str]:
        views = [self.blank, *self.views_from(first_step)]
        missing, folder = self.cache.missing(views), self.cache.folder
        whole, rest = (self.cache.size_of(part) for part in (views, missing))
        yield (
            f"views: {len(views)} take about {whole / 1e9:.1f} GB in {folder}; "
            f"{len(missing)} to compute, {rest / 1e9:.1f} GB"
        )
        folder.mkdir(parents=True, exist_ok=True)
        if rest > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"{folder}: only {free / 1e9:.1f} GB is free. Set UVOS_CACHE to a folder on a "
                "larger disk, or lower config.views."
            )
        self.cache.fill(missing)

    def sample(self, position: int) -> Encoded:
        rng = np.random.default_rng([self.config.seed, position])
        entries = self.entries(position, rng)
        return encoded_sample(entries, self.config.crop, self.config.feature_dropout, rng)

    def entries(self, position: int, rng: np.random.Generator) -> list[Entry]:
        """Those of each modality, of which the cues may be blanked."""
        view, blank_flow = self.view(self.order[position])
        chances = 0.0, blank_flow, self.config.augmentation.blank_depth
        entries = []
        for modality, draw in enumerate(rng.random(3)[: 2 + self.uses_depth]):
            is_blank = modality not in view.modalities or draw < chances[modality]
            entries.append(self.cache.read(self.blank if is_blank else view, modality))
        return entries

    def view(self, key: Key) -> tuple[View, float]:
        """With the chance that its flow is blanked."""
        if key not in self._views:
            plan = self._composed_view if key.dataset == COMPOSED else self._example_view
            self._views[key] = plan(key)
        return self._views[key]

    def _composed_view(self, key: Key) -> tuple[View, float]:
        rng = np.random.default_rng([self.config.seed, key.place])
        parts, seed = self.parts(rng), int(rng.integers(2**32))
        estimator = self.estimator_for(rng.random())
        cluttered = rng.random() < self.config.clutter
        version = -cluttering.VERSION if cluttered else composing.VERSION
        name = self._name([*map(self.example, parts)], estimator, seed, version)
        view = View(
            name,
            (FRAME, FLOW),
            lambda: self.loader.composed_sample(
                [*map(self.example, parts)], estimator, seed, cluttered
            ),
        )
        return view, 0.0

    def _example_view(self, key: Key) -> tuple[View, float]:
        example, settings = self.example(key), self.config.augmentation
        rng = np.random.default_rng([self.config.seed, key.view, int(example.digest(), 16)])
        seed, other = int(rng.integers(2**32)), self._decoys[rng.integers(len(self._decoys))]
        decoy = other if rng.random() < settings.paste and other[:2] != key[:2] else None
        estimator, is_still = self.estimator_for(rng.random()), self._is_still(key)
        sources = [example, self.example(decoy)] if decoy else [example]
        has_depth = self.uses_depth and not is_still
        view = View(
            self._name(sources, estimator, seed, stills.VERSION),
            (FRAME, FLOW, DEPTH)[: 2 + has_depth],
            lambda: self.loader.sample(
                self.example(key), estimator, decoy and self.example(decoy), seed
            ),
            self.loader.depth_source(example) if has_depth else "",
        )
        # Without flow, nothing would tell the object from a pasted one.
        blank = settings.blank_still_flow if is_still else settings.blank_frame_flow
        return view, 0.0 if decoy else blank

    def _is_still(self, key: Key) -> bool:
        return self.is_still[key.dataset][key.place]

    def _name(self, sources: list[Example], estimator: int, seed: int, version: int) -> str:
        parts = *(e.digest() for e in sources), self.loader.flows[estimator].key, seed, version
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
