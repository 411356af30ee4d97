"""The tracking stage against transformers' `Sam2VideoModel`, with the J&F of each.

It takes the start of a few sequences of DAVIS 2016 val, under $UVOS_DATA. Our stage gets the maps
of `mixed`. The baseline cannot choose an object, so it gets our stage's first mask.
"""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import torch

import uvos_jax
from benchmarks.baselines import sam2_transformers
from benchmarks.timing import Row, race
from uvos_jax.datasets import open_dataset
from uvos_jax.inference.record import Record
from uvos_jax.inference.tracking import Sam, track_objects
from uvos_jax.media.footage import frames_of_arrays
from uvos_jax.media.pictures import read_frame
from uvos_jax.metrics import j_and_f

SEQUENCES = slice(4, None, 5)
FRAMES = 12

Tracker = Callable[[list[Record], np.ndarray], list[np.ndarray]]  # with a first mask, to logits


def tracking(_scratch: Path) -> Iterator[Row]:
    segmenter, sam = uvos_jax.load("mixed"), Sam()

    def ours(records: list[Record], _first: np.ndarray | None = None) -> list[np.ndarray]:
        tracked = track_objects(map(dataclasses.replace, records), sam)
        return [np.asarray(record.logits) for record in tracked]

    clips = []
    for clip in open_dataset("davis16").clips[SEQUENCES]:
        stems = list(clip.frames)[:FRAMES]
        results = segmenter.results(frames_of_arrays(read_frame(clip.frames[s]) for s in stems))
        records = [
            dataclasses.replace(Record.of(result.frame, result.logits.shape), logits=result.logits)
            for result in results
        ]
        clips.append((records, ours(records)[0] > 0, [clip.truth(s).foreground for s in stems]))

    def measured(tracker: Tracker) -> tuple[float, float]:
        """Seconds a frame, and J&F after the first frame."""
        seconds, scores = 0.0, []
        for records, first, truths in clips:
            start = time.perf_counter()
            maps = tracker(records, first)
            seconds += time.perf_counter() - start
            for logits, truth in zip(maps[1:], truths[1:], strict=True):
                scores.append(j_and_f(cv2.resize(logits, truth.shape[::-1]) > 0, truth, None))
        return seconds / (FRAMES * len(clips)), 100 * np.mean(scores)

    def theirs(side: int, dtype: torch.dtype) -> Tracker:
        model = sam2_transformers.model(side, dtype)
        return lambda records, first: [
            logits.numpy()
            for logits in sam2_transformers.track(model, [r.frame.pixels for r in records], first)
        ]

    dtypes, (records, first, _) = (torch.float32, torch.bfloat16), clips[0]
    trials = (functools.partial(theirs(512, dtype), records[:2], first) for dtype in dtypes)
    dtype = dtypes[np.argmin(race(*trials, repeats=1))]
    seconds, score = measured(ours)
    for side in 512, 1024:
        their_seconds, their_score = measured(theirs(side, dtype))
        note = f"{dtype}; J&F {score:.1f} against {their_score:.1f}"
        yield Row(
            f"tracking, a frame; transformers at {side} x {side}", seconds, their_seconds, note
        )
