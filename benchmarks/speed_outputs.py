"""What each kind of result adds to `--fast` at 1080p, against writing masks."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import uvos_jax
from benchmarks.scene import balloon_flight
from benchmarks.timing import Row, race
from uvos_jax.inference.jobs import Runner
from uvos_jax.inference.writing import Look
from uvos_jax.media.backgrounds import Background
from uvos_jax.media.footage import Frame, Pictures
from uvos_jax.media.opening import open_footage
from uvos_jax.media.png_writer import write_png
from uvos_jax.media.results import claim
from uvos_jax.media.video_writer import write_video
from uvos_jax.settings import Cleanup

FRAMES = 48


def outputs(scratch: Path) -> Iterator[Row]:
    clip, wall = scratch / "clip.mp4", scratch / "wall.png"
    shots = enumerate(balloon_flight(FRAMES, 1080, 1920))
    frames = (Frame("", shot.frame, Fraction(t, 25), Fraction(1, 25)) for t, shot in shots)
    write_video(clip, frames, Pictures(clip, []))
    write_png(wall, next(balloon_flight(1, 540, 960, seed=1)).frame)
    segmenter = uvos_jax.load("motion", fast=True)

    def writing(kind: str, look: Look) -> Callable[[], object]:
        runner, path = Runner(segmenter, look), scratch / f"{id(look)}{kind}"
        return lambda: runner.write(open_footage(clip), claim(path, kind, overwrite=True))

    green, blur, picture = (Look("cutout", Background(b)) for b in ("#00ff00", "blur", str(wall)))
    runs = {
        "masks": writing("", Look()),
        "nothing written": lambda: sum(1 for _ in segmenter.results(open_footage(clip))),
        "--threshold and --min-area": writing("", Look(cleanup=Cleanup(0.6, 100))),
        "--mode objects": writing("", Look("objects")),
        ".jsonl": writing(".jsonl", Look()),
        "cutout as PNGs": writing("", Look("cutout")),
        "--background COLOUR as PNGs": writing("", green),
        "--background blur as PNGs": writing("", blur),
        "--background PICTURE as PNGs": writing("", picture),
        "--background COLOUR as MP4": writing(".mp4", green),
        "--background blur as MP4": writing(".mp4", blur),
        "--background PICTURE as MP4": writing(".mp4", picture),
    }
    runs["masks"]()  # compiles
    times = race(*runs.values(), repeats=5, warm_ups=0)
    for name, seconds in zip(runs, times, strict=True):
        yield Row(
            f"1080p, a frame: {name}", seconds / FRAMES, None, f"{seconds / times[0] - 1:+.0%}"
        )
