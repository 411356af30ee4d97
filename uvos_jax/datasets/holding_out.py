"""Splitting a user's clips into those to train on and those to score."""

from collections.abc import Sequence
from dataclasses import replace

from uvos_jax.datasets.clip import Clip

ONE_IN = 5  # of clips or masks is held out


def hold_out(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """The clips to train on, and those to score. Every mask is in just one of the two.

    Whole clips are the fairer test. With few clips, the last masks of each are held out: a mask
    between two that are trained on would be nearly the same as they are.
    """
    if len(clips) >= ONE_IN or all(len(clip.annotated) < 2 for clip in clips):
        held = range(len(clips) - 1, 0, -ONE_IN)
        fit = [clip for at, clip in enumerate(clips) if at not in held]
        return fit, [clips[at] for at in reversed(held)]

    fit, holdout = [], []
    for clip in clips:
        stems = clip.annotated
        cut = len(stems) - (max(round(len(stems) / ONE_IN), 1) if len(stems) > 1 else 0)
        fit.append(_with_masks(clip, stems[:cut]))
        if stems[cut:]:
            holdout.append(_with_masks(clip, stems[cut:]))
    return fit, holdout


def _with_masks(clip: Clip, stems: Sequence[str]) -> Clip:
    return replace(clip, masks={stem: clip.masks[stem] for stem in stems})
