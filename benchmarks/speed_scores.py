"""The metrics against vos-benchmark and PySODMetrics, on a method's DAVIS 2016 val masks."""

import contextlib
import io
import shutil
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import py_sod_metrics
from PIL import Image
from vos_benchmark.benchmark import benchmark
from vos_benchmark.evaluator import Evaluator

from benchmarks.timing import Row, race, require_agreement
from uvos_jax.datasets import open_dataset
from uvos_jax.media.masks import hard_mask, read_mask
from uvos_jax.metrics import j_and_f, saliency
from uvos_jax.runtime.threads import usable_cores
from uvos_jax.scoring import score_masks

Pairs = list[tuple[np.ndarray, np.ndarray]]
_WRITERS: dict[str, Callable[[Path, np.ndarray], object]] = {  # they choose different PNG filters
    "OpenCV": lambda path, pixels: cv2.imwrite(str(path), pixels),
    "Pillow": lambda path, pixels: Image.fromarray(pixels).save(path),
}


def _per_frame(
    work: str,
    ours: Callable[[], object],
    theirs: Callable[[], object],
    frames: int,
    tolerance: float,
) -> Row:
    note = require_agreement(work, ours(), theirs(), tolerance)
    seconds = race(ours, theirs, repeats=3, warm_ups=0)
    return Row(work, seconds[0] / frames, seconds[1] / frames, note)


def _j_and_f(label: str, pairs: Pairs) -> Row:
    def ours() -> list[float]:
        return [score for pair in pairs for score in j_and_f(*pair)]

    def theirs() -> list[float]:
        evaluators = [Evaluator() for _ in pairs]
        for evaluator, pair in zip(evaluators, pairs, strict=True):
            evaluator.feed_frame(*pair)
        return [scores[1] / 100 for evaluator in evaluators for scores in evaluator.conclude()]

    return _per_frame(f"J and F in memory, a frame at {label}", ours, theirs, len(pairs), 1e-9)


def _saliency(label: str, pairs: Pairs) -> Row:
    maps = [(cv2.blur(guess * 255, (15, 15)), truth * 255) for guess, truth in pairs]

    def ours() -> list[tuple[float, ...]]:
        return [(s, mae, curve.max()) for s, mae, curve in (saliency(*pair) for pair in maps)]

    def theirs() -> list[tuple[float, ...]]:
        with warnings.catch_warnings(action="ignore"):
            s, mae, f = py_sod_metrics.Smeasure(), py_sod_metrics.MAE(), py_sod_metrics.Fmeasure()
        for pair in maps:
            for metric in s, mae, f:
                metric.step(*pair)
        return list(zip(s.sms, mae.maes, map(max, f.changeable_fms), strict=True))

    return _per_frame(f"S, max F and MAE, a frame at {label}", ours, theirs, len(maps), 1e-6)


def scores(scratch: Path, masks: Path) -> Iterator[Row]:
    clips = open_dataset("davis16").clips
    files = [
        (masks / c.name / f"{stem}.png", c.masks[stem][0])
        for c in clips
        for stem in c.annotated[1::12]
    ]
    pairs = [
        (a.view("u1"), b.view("u1"))
        for a, b in ([read_mask(f).foreground for f in two] for two in files)
    ]
    large = [(cv2.resize(a, (3840, 2160)), cv2.resize(b, (3840, 2160))) for a, b in pairs[::20]]
    for row in _j_and_f, _saliency:
        yield from (row("480p", pairs), row("4K", large))

    for clip in clips:
        shutil.copytree(clip.masks[clip.annotated[0]][0].parent, scratch / "truth" / clip.name)
    # vos-benchmark takes each grey level for an object, so both tools get 0/255 copies.
    for library, write in _WRITERS.items():
        for clip in clips:
            (scratch / library / clip.name).mkdir(parents=True)
            for name in (f"{clip.name}/{stem}.png" for stem in clip.annotated):
                write(
                    scratch / library / name, hard_mask(read_mask(masks / name).foreground).levels
                )
        yield _from_disk(scratch / library, scratch / "truth")


def _from_disk(masks: Path, truth: Path) -> Row:
    results = {}

    def ours() -> None:
        results["ours"] = 100 * score_masks(masks).mean["jf"]

    def theirs() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            jf, *_ = benchmark(
                [str(truth)], [str(masks)], num_processes=usable_cores(), verbose=False
            )
        results["theirs"] = jf[0]

    seconds = race(ours, theirs, repeats=3, warm_ups=0)
    note = require_agreement("J&F", results["ours"], results["theirs"], 1e-6)
    work = f"J and F of val from disk, as {masks.name} saves masks"
    return Row(work, seconds[0], seconds[1], f"{note}; ours adds S, max F, MAE")
