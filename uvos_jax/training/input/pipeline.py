"""The order of a recipe's samples, as a Grain data set. Any step's batch can be made directly."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import grain
import numpy as np
from ml_collections import ConfigDict

from uvos_jax.cues.depth import Midas
from uvos_jax.cues.flow import flow_estimator
from uvos_jax.datasets import open_dataset
from uvos_jax.errors import InputError
from uvos_jax.threads import usable_cores
from uvos_jax.training.config import network_of
from uvos_jax.training.input.augmentation import Sample
from uvos_jax.training.input.examples import Example, clip_examples
from uvos_jax.training.input.loader import Loader
from uvos_jax.training.stages import Stage, stage_lengths

Key = tuple[str, int]  # a data set's name, and an example's place in it
_CHUNK = 8192  # examples held at once: those from TFDS carry their files' bytes


class _Pool(NamedTuple):
    frames: list[Key]
    stills: list[Key]


def dataset_names(config: ConfigDict) -> list[str]:
    return list(
        dict.fromkeys(n for stage in config.stages for n in stage.datasets or config.datasets)
    )


class Pipeline:
    """The samples depend on the config and the data alone, not on devices or workers."""

    def __init__(self, config: ConfigDict, data: str | Path | None = None) -> None:
        self.config, self.uses_depth = config, network_of(config).uses_depth
        self.sources, stills, problems = {}, {}, []
        for name in dataset_names(config):
            try:
                self.sources[name], stills[name] = self._open(name, data)
            except InputError as error:
                problems.append(str(error))
        if problems or not self.sources:
            raise InputError("\n".join([*problems, "config.datasets names the data to train on."]))

        pools = [self._pool(stage, stills) for stage in config.stages]
        sizes = [len(pool.frames) + len(pool.stills) for pool in pools]
        self.lengths = stage_lengths(config.stages, sizes, config.batch_size, config.steps)
        orders = [
            self._order(index, pool) for index, pool in enumerate(pools) if self.lengths[index]
        ]
        self.order = grain.MapDataset.concatenate(orders)

        depth = Midas(config.depth_weights) if self.uses_depth else None
        self.loader = Loader(config.size, flow_estimator(config.flow, config.raft_weights), depth)

    def fill_caches(self, first_step: int = 0) -> int:
        """Estimate the missing cues of the examples that the remaining steps use."""
        positions = range(first_step * self.config.batch_size, len(self.order))
        keys = sorted({self.order[position] for position in positions})
        chunks = (keys[at : at + _CHUNK] for at in range(0, len(keys), _CHUNK))
        return sum(self.loader.fill_caches([*map(self._example, chunk)]) for chunk in chunks)

    def batches(self, first_step: int = 0) -> Iterator[Sample]:
        workers = self.config.workers or min(usable_cores(), 16)
        samples = self.order.map_with_index(self._sample)
        batches = samples.batch(self.config.batch_size)[first_step:]
        return iter(
            batches.to_iter_dataset(grain.ReadOptions(workers, prefetch_buffer_size=workers + 1))
        )

    def _open(self, name: str, data: str | Path | None) -> tuple[Sequence[Example], list[bool]]:
        """A data set's examples, and which of them are stills."""
        with_flow_files = self.config.flow == "files"
        if name.startswith("tfds:"):
            from uvos_jax.training.input.tfds_source import TfdsExamples

            source = TfdsExamples(name.removeprefix("tfds:"), data, with_flow_files)
            return source, [source[0].partner is None] * len(source)
        clips = open_dataset(name, data, training=True).clips
        examples = [
            e for clip in clips for e in clip_examples(clip, with_flow_files, self.uses_depth)
        ]
        return examples, [example.partner is None for example in examples]

    def _pool(self, stage: Stage, stills: dict[str, list[bool]]) -> _Pool:
        pool = _Pool([], [])
        for name in stage.datasets or self.config.datasets:
            count = len(stills[name])
            kept = min(stage.max_examples or count, count)
            for index in (i * count // kept for i in range(kept)):
                (pool.stills if stills[name][index] else pool.frames).append((name, index))
        return pool

    def _order(self, index: int, pool: _Pool) -> grain.MapDataset:
        """A stage's keys. Frames and stills are each shuffled anew in every pass, then interleaved."""
        share = self.config.stages[index].stills if all(pool) else float(bool(pool.stills))
        seeds = np.random.SeedSequence([self.config.seed, index]).generate_state(2)
        parts = [
            (grain.MapDataset.source(keys).shuffle(int(seed)).repeat(), weight)
            for keys, weight, seed in zip(pool, (1 - share, share), seeds, strict=True)
            if weight
        ]
        mixed = grain.MapDataset.mix(*map(list, zip(*parts, strict=True)))
        return mixed[: self.lengths[index] * self.config.batch_size]

    def _example(self, key: Key) -> Example:
        return self.sources[key[0]][key[1]]

    def _sample(self, position: int, key: Key) -> Sample:
        rng = np.random.default_rng([self.config.seed, position])
        seed, other = int(rng.integers(2**32)), self.order[int(rng.integers(len(self.order)))]
        paste = rng.random() < self.config.augmentation.paste and other != key
        return self.loader.sample(self._example(key), self._example(other) if paste else None, seed)
