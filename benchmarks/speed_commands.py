"""Whole processes, as users start them."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, race
from benchmarks.workloads import (
    ON_GENERATED_CLIPS,
    RECIPES,
    ROOT,
    generated_video,
)
from uvos_jax.datasets.generated import ensure_generated
from uvos_jax.runtime.devices import on_accelerator

UVOS = (sys.executable, "-m", "uvos_jax")


def run(*words: object) -> None:
    subprocess.run([*map(str, words)], cwd=ROOT, check=True, capture_output=True)


def video(scratch: Path) -> Iterator[Row]:
    """No baseline reads video."""
    count = 3000 if on_accelerator() else 100
    command = *UVOS, "segment", generated_video(scratch / "clip.mp4", count, 480, 854)
    (seconds,) = race(
        lambda: run(*command, "-o", scratch / "out", "--overwrite"), repeats=1, warm_ups=0
    )
    yield Row(
        f"uvos segment, a video of {count} frames at 480p",
        seconds,
        None,
        f"{count / seconds:.1f} frames/s",
    )


def start(scratch: Path) -> Iterator[Row]:
    yield Row("uvos --help", race(lambda: run(*UVOS, "--help"))[0])
    masks = ensure_generated(scratch / "generated") / "val/masks"
    shutil.copytree(masks / "clip100", scratch / "one/clip100")
    scoring = "eval", "--masks", scratch / "one", "--dataset", "truth", "--data", scratch / "one"
    yield Row("uvos eval --masks, 12 small frames", race(lambda: run(*UVOS, *scoring))[0])


def first_step(scratch: Path) -> Iterator[Row]:
    """From the launch of `train.py` to its first finished step."""
    ensure_generated(scratch / "generated")
    settings = [*ON_GENERATED_CLIPS, "steps=2", *["batch_size=1"] * (not on_accelerator())]
    for name, recipe in RECIPES.items():
        environment = os.environ | {"UVOS_CACHE": tempfile.mkdtemp(dir=scratch)}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        for cache in "cold", "cached":
            command = [*UVOS, "train", f"--config=configs/{recipe}", f"--data={scratch}"]
            command += [f"--workdir={scratch / name / cache}", *(f"--config.{s}" for s in settings)]
            launched = time.perf_counter()
            with subprocess.Popen(
                command, cwd=ROOT, env=environment, stdout=subprocess.PIPE
            ) as job:
                next(line for line in job.stdout or () if line.startswith(b"step 1/"))
                seconds = time.perf_counter() - launched
                job.kill()
            yield Row(f"{name}: first train step after launch, {cache}", seconds)
