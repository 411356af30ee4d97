"""Scoring a segmenter on a data set, for `eval.py` and for validation during training."""

import functools
from collections import ChainMap
from collections.abc import Callable, Iterator
from pathlib import Path

import jax

from uvos_jax.datasets import Clip
from uvos_jax.inference.processes import on_every_process
from uvos_jax.inference.result import Result
from uvos_jax.inference.segmenter import Segmenter
from uvos_jax.media.footage import Pictures
from uvos_jax.media.masks import Mask, hard_mask
from uvos_jax.media.png_writer import write_png
from uvos_jax.scoring import Protocol, Report
from uvos_jax.scoring.mask_folder import result_folder
from uvos_jax.scoring.protocol import Prediction, score_clips, summarise


def score_segmenter(
    segmenter: Segmenter,
    protocol: Protocol,
    masks: Path | None = None,
    soft_maps: Path | None = None,
    watch: Callable[[Clip, Result], None] = lambda clip, result: None,
) -> Report:
    """Each process takes a share of the clips, and all return the whole report.

    `masks` and `soft_maps` are folders for the results of all annotated frames.
    """
    clips = protocol.dataset.clips[jax.process_index() :: jax.process_count()]

    def keep(clip: Clip, result: Result, _shape: object = None) -> Mask:
        soft = Mask(result.soft_map())
        for root, mask in (masks, hard_mask(soft.foreground)), (soft_maps, soft):
            if root:
                result_folder(root, clip).mkdir(parents=True, exist_ok=True)
                write_png(result_folder(root, clip) / f"{result.frame.name}.png", mask.levels)
        return soft

    def predictions() -> Iterator[Prediction]:
        for clip in clips:
            scored = set(protocol.scored(clip))
            kept = set(clip.annotated) if masks or soft_maps else scored
            frames = Pictures(clip.cue_home, list(clip.frames.values()))
            for result in segmenter.results(frames, kept, clip):
                watch(clip, result)
                if result.frame.name in scored:
                    yield Prediction(clip, result.frame.name, functools.partial(keep, clip, result))
                else:
                    keep(clip, result)

    shares = on_every_process(lambda: score_clips(protocol, clips, predictions()))
    return summarise(protocol, ChainMap(*shares), segmenter.notes)
