"""The host's share of `uvos segment`, which is what limits it on an accelerator."""

import time
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp

from benchmarks.timing import Row
from benchmarks.workloads import generated_video
from uvos_jax.inference import Segmenter
from uvos_jax.inference.jobs import Runner
from uvos_jax.inference.writing import Look
from uvos_jax.media.opening import open_footage
from uvos_jax.media.results import FOLDER, claim
from uvos_jax.models import Network
from uvos_jax.weights import Model, Preprocessing

FRAMES = 300


class Disc(Network):
    """A network that costs next to nothing."""

    def __call__(self, frame: jax.Array, flow: jax.Array) -> jax.Array:
        y, x = jnp.indices(frame.shape[1:3])
        return jnp.broadcast_to(80 - jnp.hypot(x - 300, y - 200), frame.shape[:3])


def host(scratch: Path) -> Iterator[Row]:
    segmenter = Segmenter(Model(Disc(), {}, Preprocessing()), batch_size=16)
    video = open_footage(generated_video(scratch / "clip.mp4", FRAMES, 480, 854))
    runner = Runner(segmenter, Look())
    runner.write(video, claim(scratch / "warm", FOLDER, overwrite=True))
    process, thread = time.process_time(), time.thread_time()
    runner.write(video, claim(scratch / "masks", FOLDER, overwrite=True))
    process, thread = time.process_time() - process, time.thread_time() - thread
    yield Row(
        "a 480p frame: decoding, flow, steadying and writing", process / FRAMES, None, "CPU time"
    )
    yield Row("of that, in the thread that reads the results", thread / FRAMES, None, "CPU time")
