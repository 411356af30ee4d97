"""The stages of a recipe, their lengths and their learning-rate schedule."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from uvos_jax.errors import InputError


@dataclass(frozen=True)
class Stage:
    """
    Attributes:
        steps, epochs: its length. Give one of them.
        datasets: what it trains on. None takes `config.datasets`.
        max_examples: keep at most this many frames of each data set, evenly spaced.
        stills: the share of each batch that is still pictures, if there are frames as well.
            None draws all examples equally often.
        composed: the share that is composed clips. Frames have what these two shares leave.
        rate: multiplies the learning rates.
        warmup: the share of its steps over which the rate rises from zero.
        decay: multiplies the rate after every epoch. None is a cosine down to zero.
        step_range: the fewest and the most steps that its epochs may come to.
    """

    steps: int | None = None
    epochs: int | None = None
    datasets: tuple[str, ...] | None = None
    max_examples: int | None = None
    stills: float | None = 0.5
    rate: float = 1.0
    warmup: float = 0.05
    decay: float | None = None
    composed: float = 0.0
    step_range: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.epochs is None) or (self.steps or self.epochs or 0) < 1:
            raise InputError(f"a stage needs either steps or epochs, at least 1: {self}")
        if self.decay is not None and self.epochs is None:
            raise InputError(f"decay is for each epoch, so the stage needs epochs: {self}")
        if self.step_range and not (self.epochs and 0 < self.step_range[0] <= self.step_range[1]):
            raise InputError(f"step_range is (fewest, most) steps, and needs epochs: {self}")
        if not (0 <= (self.stills or 0) <= 1 and 0 <= self.warmup < 1):
            raise InputError(f"stills and warmup are shares between 0 and 1: {self}")
        if not 0 <= self.composed <= 1 - (self.stills or 0) + 1e-9:
            raise InputError(f"composed is a share, and at most what stills leaves: {self}")

    def length(self, examples: int, batch_size: int) -> int:
        steps = self.steps or math.ceil((self.epochs or 0) * examples / batch_size)
        fewest, most = self.step_range or (steps, steps)
        return min(max(steps, fewest), most)


def stage_lengths(
    stages: Sequence[Stage], examples: Sequence[int], batch_size: int, total: int | None
) -> list[int]:
    """Steps of each stage, given its number of examples. `total` rescales them in proportion."""
    lengths = [stage.length(n, batch_size) for stage, n in zip(stages, examples, strict=True)]
    ends = [round(end * (total or sum(lengths)) / sum(lengths)) for end in accumulate(lengths)]
    return [end - start for start, end in pairwise([0, *ends])]


def rate_at(step: int, stages: Sequence[Stage], lengths: Sequence[int]) -> float:
    """The factor on the learning rates, after `step` steps."""
    ends = list(accumulate(lengths))
    index = bisect_right(ends, step)
    stage, length = stages[index], lengths[index]
    step, warmup = step - (ends[index] - length), math.floor(stage.warmup * length)
    if step < warmup:
        return stage.rate * (step + 1) / (warmup + 1)
    if stage.decay is not None:
        return stage.rate * stage.decay ** (step * (stage.epochs or 1) // length)
    return stage.rate * (1 + math.cos(math.pi * (step - warmup) / (length - warmup))) / 2
