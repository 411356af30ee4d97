"""Where a new run starts: its weights, and how many steps its time budget buys."""

import time

import jax
import numpy as np
from ml_collections import ConfigDict

from uvos_jax.inference.processes import first_process_first, on_first_process
from uvos_jax.models import Network
from uvos_jax.models.network import Variables
from uvos_jax.training.input.augmentation import Sample
from uvos_jax.training.step import State, TrainStep
from uvos_jax.weights import Model, read_model
from uvos_jax.weights.backbones import backbone_file, starting_variables
from uvos_jax.weights.store import check_shapes

TIMED_STEPS = 5


def first_variables(config: ConfigDict, network: Network) -> Variables:
    if config.start_from:
        _, variables, preprocessing = read_model(config.start_from, config)
        check_shapes(Model(network, variables, preprocessing), config.start_from, "config.model")
        return variables
    file = None
    if config.pretrained:
        file = first_process_first(lambda: backbone_file(network, config.backbone_weights))
    return jax.tree.map(np.asarray, starting_variables(network, config.seed, file))


def steps_within(minutes: float, train_step: TrainStep, spare: State, batch: Sample) -> int:
    """Time a few steps on a `spare` state. Process 0's answer holds for all."""
    spare, _ = jax.block_until_ready(train_step(spare, batch, 0, 0.0))  # compiles
    start = time.perf_counter()
    for _ in range(TIMED_STEPS):
        spare, _ = train_step(spare, batch, 0, 0.0)
    jax.block_until_ready(spare)
    seconds = (time.perf_counter() - start) / TIMED_STEPS
    return on_first_process(lambda: max(round(60 * minutes / seconds), 1))
