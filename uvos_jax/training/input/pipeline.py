"""A recipe's batches, through Grain. Any step's batch can be made directly."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import grain
import jax
import numpy as np
from ml_collections import ConfigDict

from uvos_jax.cues.depth import Midas
from uvos_jax.cues.flow import Dis, FlowEstimator, flow_estimator
from uvos_jax.datasets import open_dataset
from uvos_jax.errors import InputError
from uvos_jax.models.network import Variables
from uvos_jax.runtime.threads import worker_count
from uvos_jax.storage import cache_folder
from uvos_jax.training.config import network_of
from uvos_jax.training.input.composing import object_count
from uvos_jax.training.input.examples import Example, clip_examples
from uvos_jax.training.input.loader import Loader
from uvos_jax.training.input.order import COMPOSED, Key, first_uses, plan_order
from uvos_jax.weights import Model

_CHUNK = 8192  # examples held at once: those from TFDS carry their files' bytes
_ESTIMATOR_STREAM = 2**63  # of random numbers, apart from those of the positions


def dataset_names(config: ConfigDict) -> list[str]:
    return list(
        dict.fromkeys(n for stage in config.stages for n in stage.datasets or config.datasets)
    )


def trains_on_depth(config: ConfigDict, teacher: Model | None) -> bool:
    return network_of(config).uses_depth or bool(teacher and teacher.network.uses_depth)


def _flow_estimators(config: ConfigDict) -> list[FlowEstimator]:
    """The run's own, then RAFT if it is mixed in. With flow files, stills still need DIS."""
    if config.flow == "dis" and config.raft_weights:
        sources = [("dis", None), ("raft", config.raft_weights)]
    else:
        sources = [(config.flow, config.raft_weights)]
    return [flow_estimator(*source, config.precision) or Dis() for source in sources]


class Pipeline:
    def __init__(
        self, config: ConfigDict, data: str | Path | None = None, teacher: Model | None = None
    ) -> None:
        self.config = config
        self.uses_depth = trains_on_depth(config, teacher)
        self.sources, self.is_still, problems = {}, {}, []
        for name in dataset_names(config):
            try:
                self.sources[name], self.is_still[name] = self._open(name, data)
            except InputError as error:
                problems.append(str(error))
        if problems or not self.sources:
            raise InputError(
                "\n".join([*problems, "--config.datasets names the data to train on."])
            )
        depth = Midas(config.depth_weights, config.precision) if self.uses_depth else None
        self.loader = Loader(config.size, _flow_estimators(config), depth)
        self.all_keys = [
            Key(n, i) for n, source in self.sources.items() for i in range(len(source))
        ]
        self.plan(config.steps)

    def plan(self, total_steps: int | None) -> None:
        """Fit the stages to a number of steps. None leaves them their own lengths."""
        self.legs, self.order = plan_order(self.config, self.is_still, total_steps)
        self.lengths = [len(leg.positions) // self.config.batch_size for leg in self.legs]
        draws = np.random.default_rng([self.config.seed, _ESTIMATOR_STREAM]).random(len(self.order))
        self._estimators = self.estimator_for(draws)

    def estimator_for(self, draws: Any) -> Any:
        """The place in `loader.flows` that each uniform draw chooses."""
        return (draws < self.config.raft_share) * (len(self.loader.flows) - 1)

    def use_encoder(self, variables: Variables) -> None:
        """Only cached views depend on the weights."""

    def fill_caches(self, first_step: int = 0) -> Iterator[str]:
        """Compute what the remaining steps lack, and yield lines that tell of it."""
        first, count = first_step * self.config.batch_size, 0
        for estimator in range(len(self.loader.flows)):
            positions = first + np.flatnonzero(self._estimators[first:] == estimator)
            keys = sorted({*first_uses(self.legs, self.order, positions, with_composed=False)})
            for at in range(0, len(keys), _CHUNK):
                examples = [self.example(key) for key in keys[at : at + _CHUNK]]
                count += self.loader.fill_caches(examples, estimator)
        yield f"cues: {count} computed now, in {cache_folder() / 'cues'}"

    def batches(self, first_step: int = 0, process: int = 0, processes: int = 1) -> Iterator[Any]:
        """One process's part of each batch, with the axes [accumulation, sample, ...]."""
        size, parts = self.config.batch_size, self.config.accumulate
        own = np.arange(size).reshape(parts, processes, -1)[:, process]

        def batch(step: int) -> Any:
            samples = [self.sample(int(position)) for position in (step * size + own).flat]
            return jax.tree.map(lambda *xs: np.stack(xs).reshape(own.shape + xs[0].shape), *samples)

        workers = self.config.workers or worker_count()
        batches = grain.MapDataset.range(first_step, sum(self.lengths)).map(batch)
        return iter(batches.to_iter_dataset(grain.ReadOptions(workers, workers + 1)))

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

    def example(self, key: Key) -> Example:
        return self.sources[key.dataset][key.place]

    def parts(self, rng: np.random.Generator) -> list[Key]:
        """A composed clip's scene, for which all data sets are equally likely, and its objects."""
        name = list(self.sources)[rng.integers(len(self.sources))]
        scene = Key(name, int(rng.integers(len(self.sources[name]))))
        objects = rng.integers(len(self.all_keys), size=object_count(rng))
        return [scene, *(self.all_keys[index] for index in objects)]

    def sample(self, position: int) -> Any:
        key, rng = self.order[position], np.random.default_rng([self.config.seed, position])
        seed, estimator = int(rng.integers(2**32)), self._estimators[position]
        if key.dataset == COMPOSED:
            parts = [self.example(part) for part in self.parts(rng)]
            cluttered = rng.random() < self.config.clutter
            return self.loader.composed_sample(parts, estimator, seed, cluttered)
        other = self.order[int(rng.integers(len(self.order)))]
        paste = rng.random() < self.config.augmentation.paste
        decoy = (
            self.example(other) if paste and other != key and other.dataset != COMPOSED else None
        )
        return self.loader.sample(self.example(key), estimator, decoy, seed)
