"""Which frames count, and how their scores are averaged. Every score in the project comes here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from uvos_jax import metrics
from uvos_jax.datasets import Clip, Dataset
from uvos_jax.errors import InputError, refuse_all
from uvos_jax.media.masks import Mask
from uvos_jax.progress import track
from uvos_jax.runtime.threads import map_ahead
from uvos_jax.scoring.report import Report


@dataclass(frozen=True)
class Protocol:
    dataset: Dataset
    keep_ends: bool = False

    @property
    def drops_ends(self) -> bool:
        return self.dataset.drop_ends and not self.keep_ends

    def scored(self, clip: Clip) -> list[str]:
        """The frames that need a prediction."""
        return clip.annotated[1:-1] if self.drops_ends else clip.annotated

    def for_saliency(self, clip: Clip) -> list[str]:
        """The frames of S, max F and MAE. Dropping the ends never empties a sequence."""
        return clip.annotated if self.keep_ends else clip.annotated[1:-1] or clip.annotated

    def check(self) -> None:
        short = [clip.name for clip in self.dataset.clips if not self.scored(clip)]
        refuse_all("no frame is left between the first and the last (see --keep-ends) in:", short)

    def __str__(self) -> str:
        inner, every = "without the first and last annotated frame", "on all annotated frames"
        return (
            f"{self.dataset.name}; J and F {inner if self.drops_ends else every}; "
            f"S, max F and MAE {every if self.keep_ends else inner}; "
            "mean per sequence, then over sequences"
        )


class Prediction(NamedTuple):
    clip: Clip
    stem: str
    soft_map: Callable[[tuple[int, ...]], Mask]  # given the truth's shape; runs in a worker


class _FrameScore(NamedTuple):
    j: float
    f: float
    saliency: metrics.Saliency


def _score_frame(prediction: Prediction) -> _FrameScore:
    truth = prediction.clip.truth(prediction.stem)
    guess = prediction.soft_map(truth.levels.shape)
    if guess.levels.shape != truth.levels.shape:
        sizes = [f"{mask.levels.shape[1]} x {mask.levels.shape[0]}" for mask in (guess, truth)]
        raise InputError(
            f"{prediction.clip.name}/{prediction.stem}: sizes differ: the prediction is {sizes[0]} "
            f"and {prediction.clip.masks[prediction.stem][0]} is {sizes[1]}"
        )
    masks = guess.foreground, truth.foreground, truth.void
    return _FrameScore(*metrics.j_and_f(*masks), metrics.saliency(guess.levels, masks[1]))


class ClipScore(NamedTuple):
    figures: dict[str, float]
    frames: dict[str, list[Any]]
    f_curve: np.ndarray


def score_clips(
    protocol: Protocol,
    clips: Sequence[Clip],
    predictions: Iterable[Prediction],
    mapper: Callable[..., Iterator[_FrameScore]] = map_ahead,
) -> dict[str, ClipScore]:
    """Score `predictions`, which hold the scored frames of `clips`, in order."""
    protocol.check()
    total = sum(len(protocol.scored(clip)) for clip in clips)
    scores = track(mapper(_score_frame, predictions), "Scoring", total, "frames")
    by_name = {clip.name: _score_clip(protocol, clip, scores) for clip in clips}
    if next(scores, None):
        raise ValueError("there are more predictions than scored frames")
    return by_name


def _score_clip(protocol: Protocol, clip: Clip, scores: Iterator[_FrameScore]) -> ClipScore:
    stems = protocol.scored(clip)
    by_stem = dict(zip(stems, islice(scores, len(stems)), strict=True))
    j, f, _ = zip(*by_stem.values(), strict=True)
    s, mae, f_curves = zip(*(by_stem[s].saliency for s in protocol.for_saliency(clip)), strict=True)
    f_curve = np.mean(f_curves, axis=0)
    figures = {
        "jf": (np.mean(j) + np.mean(f)) / 2,
        "j": np.mean(j),
        "f": np.mean(f),
        "j_recall": metrics.recall(j),
        "j_decay": metrics.decay(j),
        "f_recall": metrics.recall(f),
        "f_decay": metrics.decay(f),
        "s": np.mean(s),
        "max_f": f_curve.max(),
        "mae": np.mean(mae),
    }
    frames = {"names": stems, "j": list(j), "f": list(f)}
    return ClipScore({name: float(value) for name, value in figures.items()}, frames, f_curve)


def summarise(
    protocol: Protocol, scores: Mapping[str, ClipScore], notes: Iterable[str] = ()
) -> Report:
    """`scores` must cover the data set. `notes` say how the predictions were made."""
    ordered = {clip.name: scores[clip.name] for clip in protocol.dataset.clips}
    figures, frames, f_curves = zip(*ordered.values(), strict=True)
    mean = {name: float(np.mean([clip[name] for clip in figures])) for name in figures[0]}
    mean["max_f"] = float(np.mean(f_curves, axis=0).max())  # one threshold for the whole data set
    by_name = (dict(zip(ordered, column, strict=True)) for column in (figures, frames))
    return Report("; ".join([str(protocol), *notes]), mean, *by_name)
