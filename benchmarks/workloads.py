"""Inputs and training steps that several benchmarks share."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import cv2
import jax
from ml_collections import ConfigDict

from uvos_jax.datasets.generated import generate_clip
from uvos_jax.media.footage import Frame, Pictures
from uvos_jax.media.video_writer import write_video
from uvos_jax.models.network import Variables
from uvos_jax.training import load_config
from uvos_jax.training.input.opening import open_pipeline
from uvos_jax.training.meter import Meter
from uvos_jax.training.sharding import data_mesh, distribute
from uvos_jax.training.step import Measures, TrainStep
from uvos_jax.weights.backbones import starting_variables

ROOT = Path(__file__).parents[1]
NETWORK_SHAPES = [(48, 84, 8, 32), (24, 42, 24, 96), (12, 21, 80, 320)]  # of window attention
RECIPES = {"motion": "motion.py", "mixed": "mixed.py:whole"}  # those that train every layer
ON_GENERATED_CLIPS = ("datasets=generated", "validation=None", "pretrained=False")


def generated_frames(count: int, height: int, width: int) -> Iterator[Frame]:
    """A generated clip that plays forwards and backwards."""
    clip = [cv2.resize(frame, (width, height)) for frame, _, _ in generate_clip(100, 12, 480, 854)]
    for t, pixels in enumerate(islice(cycle([*clip, *clip[-2:0:-1]]), count)):
        yield Frame(f"{t:05d}", pixels, Fraction(t, 25), Fraction(1, 25))


def generated_video(path: Path, count: int, height: int, width: int) -> Path:
    write_video(path, generated_frames(count, height, width), Pictures(path, []))
    return path


def recipe(name: str, *overrides: str) -> ConfigDict:
    return load_config(ROOT / "configs" / name, [*ON_GENERATED_CLIPS, *overrides])


class Trainer:
    """Each call takes one step on one device, fed by the real pipeline."""

    def __init__(self, config: ConfigDict, data: Path, variables: Variables | None = None) -> None:
        self.step = TrainStep(config, data_mesh(config.batch_size, devices=jax.devices()[:1]))
        start = self.step.initial_state(variables or starting_variables(self.step.network))
        self.state = distribute(jax.device_get(start), self.step.shardings)
        self.pipeline = open_pipeline(config, data, None)
        self.pipeline.use_encoder(start.variables)
        list(self.pipeline.fill_caches())
        self.batches, self.done = self.pipeline.batches(), 0
        self.meter = Meter(config.batch_size)

    def __call__(self) -> Measures:
        with self.meter.waiting_for_input():
            batch = next(self.batches)
        self.state, measures = self.step(self.state, batch, self.done, 0.1)
        self.done += 1
        self.meter.add(self.done, measures)
        return measures
