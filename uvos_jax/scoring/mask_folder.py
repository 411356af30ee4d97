"""Scoring masks that are already on disk, from any method."""

import functools
from pathlib import Path

import cv2

from uvos_jax.datasets import Clip, open_dataset
from uvos_jax.errors import InputError, refuse_all
from uvos_jax.media.masks import Mask, read_mask
from uvos_jax.media.pictures import list_pictures
from uvos_jax.scoring.protocol import Prediction, Protocol, score_clips, summarise
from uvos_jax.scoring.report import Report
from uvos_jax.scoring.workers import map_in_processes


def result_folder(root: Path, clip: Clip) -> Path:
    """Where a clip's predictions lie: in a subfolder of its name, or at the top for a still."""
    return root if list(clip.frames) == [clip.name] else root / clip.name


def _read(resize: bool, path: Path, shape: tuple[int, ...]) -> Mask:
    mask = read_mask(path)
    return Mask(cv2.resize(mask.levels, shape[::-1])) if resize else mask


def score_masks(
    folder: str | Path,
    dataset: str = "davis16",
    data: str | Path | None = None,
    *,
    keep_ends: bool = False,
    resize: bool = False,
) -> Report:
    """Score `folder/<sequence>/<frame>.png`. With `resize`, maps of another size are rescaled."""
    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    protocol = Protocol(open_dataset(dataset, data), keep_ends)

    listing = functools.cache(list_pictures)
    predictions, missing = [], []
    for clip in protocol.dataset.clips:
        home = result_folder(root, clip)
        if not (files := listing(home)):
            missing.append(f"{home}: the sequence {clip.name} has no predictions")
            continue
        for stem in protocol.scored(clip):
            if stem in files:
                predictions.append(
                    Prediction(clip, stem, functools.partial(_read, resize, files[stem]))
                )
            else:
                missing.append(f"{home}: no prediction for frame {stem}")
    refuse_all(f"{root} does not cover {protocol.dataset.name}:", missing)
    scores = score_clips(protocol, protocol.dataset.clips, predictions, map_in_processes)
    return summarise(protocol, scores, ["predictions resized"] * resize)
