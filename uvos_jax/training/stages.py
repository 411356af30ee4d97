"""The stages of a recipe, their lengths and their learning-rate schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import optax

from uvos_jax.errors import InputError


@dataclass(frozen=True)
class Stage:
    """
    Attributes:
        steps, epochs: its length. Give one of them.
        datasets: what it trains on. None takes `config.datasets`.
        max_examples: keep at most this many frames of each data set, evenly spaced.
        stills: the share of each batch that is still pictures, if there are frames as well.
        rate: multiplies the learning rates.
        warmup: the share of its steps over which the rate rises from zero.
        decay: multiplies the rate after every epoch. None is a cosine down to zero.
    """

    steps: int | None = None
    epochs: int | None = None
    datasets: tuple[str, ...] | None = None
    max_examples: int | None = None
    stills: float = 0.5
    rate: float = 1.0
    warmup: float = 0.05
    decay: float | None = None

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.epochs is None) or (self.steps or self.epochs or 0) < 1:
            raise InputError(f"a stage needs either steps or epochs, at least 1: {self}")
        if self.decay is not None and self.epochs is None:
            raise InputError(f"decay is for each epoch, so the stage needs epochs: {self}")
        if not (0 <= self.stills <= 1 and 0 <= self.warmup < 1):
            raise InputError(f"stills and warmup are shares between 0 and 1: {self}")


def stage_lengths(
    stages: Sequence[Stage], examples: Sequence[int], batch_size: int, total: int | None
) -> list[int]:
    """Steps of each stage, given its number of examples. `total` rescales them all in proportion."""
    lengths = [
        stage.steps or math.ceil((stage.epochs or 0) * count / batch_size)
        for stage, count in zip(stages, examples, strict=True)
    ]
    ends = [round(end * (total or sum(lengths)) / sum(lengths)) for end in accumulate(lengths)]
    return [end - start for start, end in pairwise([0, *ends])]


def rate_schedule(stages: Sequence[Stage], lengths: Sequence[int]) -> optax.Schedule:
    """The factor on the learning rates at each step."""
    pieces, boundaries, start = [], [], 0
    for stage, length in zip(stages, lengths, strict=True):
        warmup = math.floor(stage.warmup * length)
        if stage.decay is None:
            fall = optax.cosine_decay_schedule(stage.rate, max(length - warmup, 1))
        else:
            epoch = max(length // (stage.epochs or 1), 1)
            fall = optax.exponential_decay(stage.rate, epoch, stage.decay, staircase=True)
        pieces += [
            optax.linear_schedule(stage.rate / (warmup + 1), stage.rate, max(warmup, 1)),
            fall,
        ]
        boundaries += [start + warmup, start + length]
        start += length
    return optax.join_schedules(pieces, boundaries[:-1])
