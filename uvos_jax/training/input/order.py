"""Which example stands at each position of a run. It depends on the config and the data alone."""

from collections.abc import Mapping, Sequence

import grain
import numpy as np
from ml_collections import ConfigDict

from uvos_jax.training.stages import Stage, stage_lengths

Key = tuple[str, int]  # a data set's name, and an example's place in it
Pool = tuple[list[Key], list[Key]]  # frames, and stills


def plan_order(
    config: ConfigDict, is_still: Mapping[str, Sequence[bool]], total_steps: int | None
) -> tuple[list[int], grain.MapDataset]:
    """The steps of each stage, and the keys of all samples."""
    pools = [_pool(stage, stage.datasets or config.datasets, is_still) for stage in config.stages]
    sizes = [len(frames) + len(stills) for frames, stills in pools]
    lengths = stage_lengths(config.stages, sizes, config.batch_size, total_steps)
    seeds = np.random.SeedSequence(config.seed).spawn(len(pools))
    orders = [
        _interleave(pool, stage.stills, seed)[: length * config.batch_size]
        for stage, pool, seed, length in zip(config.stages, pools, seeds, lengths, strict=True)
        if length
    ]
    return lengths, grain.MapDataset.concatenate(orders)


def _pool(stage: Stage, names: Sequence[str], is_still: Mapping[str, Sequence[bool]]) -> Pool:
    pool: Pool = [], []
    for name in names:
        count = len(is_still[name])
        kept = min(stage.max_examples or count, count)
        for index in (i * count // kept for i in range(kept)):
            pool[is_still[name][index]].append((name, index))
    return pool


def _interleave(pool: Pool, stills: float, seed: np.random.SeedSequence) -> grain.MapDataset:
    """Frames and stills are each shuffled anew for every pass over them."""
    share = stills if all(pool) else float(bool(pool[1]))
    parts = [
        (grain.MapDataset.source(keys).shuffle(int(own_seed)).repeat(), weight)
        for keys, weight, own_seed in zip(
            pool, (1 - share, share), seed.generate_state(2), strict=True
        )
        if weight
    ]
    return grain.MapDataset.mix(*map(list, zip(*parts, strict=True)))
