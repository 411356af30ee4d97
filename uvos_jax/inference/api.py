"""`load`, `segment`, `segment_objects` and `evaluate`."""

import os
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import jax
import numpy as np

from uvos_jax.datasets import open_dataset
from uvos_jax.datasets.cue_files import files_of
from uvos_jax.errors import InputError
from uvos_jax.inference.evaluation import score_segmenter
from uvos_jax.inference.segmentation import Segmentation
from uvos_jax.inference.segmenter import Segmenter
from uvos_jax.media.footage import Frame, Picture, frames_of_arrays
from uvos_jax.media.opening import open_footage
from uvos_jax.media.results import claim_outputs
from uvos_jax.scoring import Protocol, Report
from uvos_jax.settings import Cleanup, Settings
from uvos_jax.weights import read_model

Source = str | os.PathLike[str] | Picture | Iterable[Picture]


def load(weights: str | Path = "motion", *, config: Any = None, **options: Any) -> Segmenter:
    """Load a shipped name, a work directory, an exported folder or a Hugging Face repository.

    Args:
        config: the training config, needed only if it swapped in classes of your own.
        options: the fields of `uvos_jax.settings.Settings`, such as `fast=True`.
    """
    settings = Settings(**options)
    return Segmenter(read_model(weights, config, settings.backbone_weights), settings)


def segment(
    segmenter: Segmenter, source: Source, *, soft: bool = False, **options: Any
) -> Iterator[np.ndarray]:
    """Lazily yield a bool mask [H, W] for each frame, or with `soft` its probabilities as uint8.

    `source` and the `options` are those of `segment_objects`.
    """
    results = segment_objects(segmenter, source, **options)
    return (result.soft if soft else result.mask for result in results)


def segment_objects(
    segmenter: Segmenter,
    source: Source,
    *,
    start: float = 0,
    end: float | None = None,
    threshold: float = 0.5,
    min_area: int = 0,
) -> Iterator[Segmentation]:
    """Lazily yield each frame's `Segmentation`: its time, mask, objects and cutout.

    Args:
        source: a path, a URL, or pictures in memory: one or many, each a PIL image or a uint8 RGB
            array [H, W, 3]. An iterable without a length is taken for a camera.
        start, end: in seconds. They apply to paths and URLs.
        threshold: the probability above which a pixel is in the mask.
        min_area: connected parts of fewer pixels are dropped.
    """
    cleanup = Cleanup(threshold, min_area)
    frames: Iterable[Frame]
    if isinstance(source, str | os.PathLike):
        frames = footage = open_footage(source, start, end, live=segmenter.settings.per_frame)
        live, origin = footage.is_stream, footage.start
    elif start or end is not None:
        raise InputError("arrays have no times, so start and end do not apply; slice them instead")
    else:
        frames, origin = frames_of_arrays(source), Fraction(0)
        live = isinstance(source, Iterable) and not isinstance(source, Sized)
    return (Segmentation(r, cleanup, origin) for r in segmenter.results(frames, live=live))


def evaluate(
    segmenter: Segmenter | str | Path = "motion",
    dataset: str = "davis16",
    data: str | Path | None = None,
    *,
    keep_ends: bool = False,
    masks: str | Path | None = None,
    soft_maps: str | Path | None = None,
    overwrite: bool = False,
) -> Report:
    """Score a segmenter, or weights, on a data set such as "davis16" or "davis16:train".

    It runs on all devices and processes. `masks` and `soft_maps` are
    folders to write. `overwrite` replaces earlier results in them.
    """
    protocol = Protocol(open_dataset(dataset, data), keep_ends)
    folders = [Path(folder) if folder else None for folder in (masks, soft_maps)]
    if any(folders) and jax.process_count() > 1:
        raise InputError("masks and soft maps can be written only by a job of one process")
    inputs = (file for clip in protocol.dataset.clips for file in files_of(clip))
    outputs = iter(claim_outputs([f for f in folders if f], inputs, overwrite, depth=2))
    segmenter = segmenter if isinstance(segmenter, Segmenter) else load(segmenter)
    segmenter = segmenter.on(jax.local_devices())
    with ExitStack() as stack:
        drafts = [folder and stack.enter_context(next(outputs).staged()) for folder in folders]
        return score_segmenter(segmenter, protocol, masks=drafts[0], soft_maps=drafts[1])
