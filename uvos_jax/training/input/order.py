"""Which example stands at each position of a run. It depends on the config and the data alone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import grain
import numpy as np
from ml_collections import ConfigDict

from uvos_jax.training.stages import Stage, stage_lengths

COMPOSED = "composed"  # in the place of a data set's name


class Key(NamedTuple):
    dataset: str
    place: int  # of an example in it, or of a composed view
    view: int = 0  # with `config.views`, which of the example's


class Leg(NamedTuple):
    """A stage's stretch of positions, and all that it can draw."""

    positions: range
    keys: list[Key]


def plan_order(
    config: ConfigDict, is_still: Mapping[str, Sequence[bool]], total_steps: int | None
) -> tuple[list[Leg], grain.MapDataset]:
    """The leg of each stage, and the keys of all samples."""
    pools = [_pool(stage, stage.datasets or config.datasets, is_still) for stage in config.stages]
    sizes = [len(frames) + len(stills) for frames, stills in pools]
    lengths = stage_lengths(config.stages, sizes, config.batch_size, total_steps)
    seeds = np.random.SeedSequence(config.seed).spawn(len(pools))
    legs, orders, start = [], [], 0
    for stage, (frames, stills), seed, length in zip(
        config.stages, pools, seeds, lengths, strict=True
    ):
        positions = range(start, start + length * config.batch_size)
        start, numbers = positions.stop, range(1)  # without views, positions tell clips apart
        real = 1 - stage.composed
        share = real * len(stills) / (len(frames) + len(stills) or 1)
        share = stage.stills if frames and stills and stage.stills is not None else share
        shares = real - share, share, stage.composed
        if views := config.views:
            if uses := config.view_uses:
                views = np.clip(np.multiply(shares, len(positions)) // uses, 1, views).astype(int)
            frames, stills = _views(frames, views[0], config), _views(stills, views[1], config)
            numbers = range(views[2])
        pool = frames, stills, [Key(COMPOSED, number) for number in numbers]
        parts = [
            part
            for part in zip(pool, shares, seed.generate_state(3).tolist(), strict=True)
            if part[1] > 1e-9
        ]
        legs.append(Leg(positions, [key for keys, _, _ in parts for key in keys]))
        if length:
            orders.append(_interleave(parts)[: len(positions)])
    return legs, grain.MapDataset.concatenate(orders)


def first_uses(
    legs: Sequence[Leg], order: grain.MapDataset, positions: np.ndarray, with_composed: bool
) -> Iterator[Key]:
    """The keys at `positions`, once for each stage. It stops looking when it has seen them all."""
    for leg in legs:
        unseen = {key for key in leg.keys if with_composed or key.dataset != COMPOSED}
        start, stop = np.searchsorted(positions, [leg.positions.start, leg.positions.stop])
        for position in positions[start:stop]:
            if not unseen:
                break
            if (key := order[int(position)]) in unseen:
                unseen.remove(key)
                yield key


def _pool(
    stage: Stage, names: Sequence[str], is_still: Mapping[str, Sequence[bool]]
) -> tuple[list[Key], list[Key]]:
    """Frames, and stills."""
    pool: tuple[list[Key], list[Key]] = [], []
    for name in names:
        count = len(is_still[name])
        kept = min(stage.max_examples or count, count)
        for index in (i * count // kept for i in range(kept)):
            pool[is_still[name][index]].append(Key(name, index))
    return pool


def _views(keys: list[Key], count: int, config: ConfigDict) -> list[Key]:
    """Every example has a view before any has a second. Fewer views are a part of more."""
    shuffled = [keys[i] for i in np.random.default_rng(config.seed).permutation(len(keys))]
    return [shuffled[i % len(keys)]._replace(view=i // len(keys)) for i in range(count) if keys]


def _interleave(parts: Sequence[tuple[list[Key], float, int]]) -> grain.MapDataset:
    """Each kind, with its share and its seed, is shuffled anew for every pass over it."""
    kinds = [grain.MapDataset.source(keys).shuffle(seed).repeat() for keys, _, seed in parts]
    return grain.MapDataset.mix(kinds, [share for _, share, _ in parts])
