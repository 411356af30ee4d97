"""Scoring a segmenter on a data set, for `eval.py` and for validation during training."""

import functools
from collections import ChainMap
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np

from uvos_jax.datasets import Clip
from uvos_jax.datasets.cue_files import depth_files, flow_files
from uvos_jax.inference.processes import on_every_process
from uvos_jax.inference.segmenter import CueReader, Result, Segmenter
from uvos_jax.media.flow_files import read_flow
from uvos_jax.media.footage import Pictures
from uvos_jax.media.masks import Mask, hard_mask
from uvos_jax.media.pictures import read_depth, write_png
from uvos_jax.scoring import Protocol, Report
from uvos_jax.scoring.mask_folder import result_folder
from uvos_jax.scoring.protocol import Prediction, score_clips, summarise


def _flow_reader(clip: Clip) -> CueReader:
    files = flow_files(clip)
    return lambda stem: read_flow(files[stem][0]) * np.float32(files[stem][1])


def _depth_reader(segmenter: Segmenter, clip: Clip, stems: list[str]) -> CueReader:
    if files := depth_files(clip):
        return lambda stem: read_depth(files[stem])
    segmenter.depth.fill_cache([clip.frames[stem] for stem in stems])
    return lambda stem: segmenter.depth.cached([clip.frames[stem]])[0]


def _within_reach(stems: list[str], chosen: set[str], reach: int) -> list[str]:
    return [
        stem
        for at, stem in enumerate(stems)
        if not chosen.isdisjoint(stems[max(at - reach, 0) : at + reach + 1])
    ]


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
            stems = _within_reach(list(clip.frames), kept, segmenter.reach)
            flow = None if segmenter.flow else _flow_reader(clip)
            uses_depth = segmenter.model.network.uses_depth
            depth = _depth_reader(segmenter, clip, stems) if uses_depth else None
            frames = Pictures(clip.cue_home, list(clip.frames.values()))
            for result in segmenter.results(frames, set(stems), flow, depth):
                if result.frame.name not in kept:
                    continue
                watch(clip, result)
                if result.frame.name in scored:
                    yield Prediction(clip, result.frame.name, functools.partial(keep, clip, result))
                else:
                    keep(clip, result)

    shares = on_every_process(lambda: score_clips(protocol, clips, predictions()))
    flow = f"flow: {segmenter.flow.key if segmenter.flow else 'files'}"
    notes = [flow, "steadied" if segmenter.reach else "each frame alone"]
    notes += ["flip averaging"] * segmenter.flip
    return summarise(protocol, ChainMap(*shares), notes)
