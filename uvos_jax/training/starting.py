"""Where a new run starts: its weights, and how many steps its time budget buys."""

import time

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from uvos_jax.errors import InputError
from uvos_jax.inference.processes import first_process_first, on_first_process
from uvos_jax.models import Network
from uvos_jax.models.network import Variables
from uvos_jax.training.input.augmentation import Sample
from uvos_jax.training.step import State, TrainStep
from uvos_jax.weights import read_model
from uvos_jax.weights.backbones import backbone_file, starting_variables
from uvos_jax.weights.store import check_shapes

TIMED_STEPS = 5


def first_variables(config: ConfigDict, network: Network) -> Variables:
    if not config.start_from:
        return _new_variables(config, network)
    stored = read_model(config.start_from, config)
    if config.partial_start:
        return _with_what_fits(_new_variables(config, network), stored.variables, config.start_from)
    try:
        check_shapes(stored._replace(network=network), config.start_from, "config.model")
    except InputError as error:
        raise InputError(f"{error}\n--config.partial_start=True loads those that do.") from None
    return stored.variables


def _with_what_fits(new: Variables, stored: Variables, source: str) -> Variables:
    """Take each stored tensor whose path and shape `new` has, and print what is left of both."""
    needed, given = flatten_dict(new, sep="/"), flatten_dict(stored, sep="/")
    fitting = {p: x for p, x in given.items() if p in needed and needed[p].shape == x.shape}
    if not fitting:
        raise InputError(f"{source}: none of its tensors fits config.model")
    if jax.process_index() == 0:
        print(f"{source}: loaded {len(fitting)} of the network's {len(needed)} tensors")
        for fate, paths in ("starts anew", needed), ("is not used", given):
            for layer in sorted({_layer_of(path) for path in paths if path not in fitting}):
                print(f"  {layer} {fate}", flush=True)
    return unflatten_dict(needed | fitting, sep="/")


def _layer_of(path: str) -> str:
    """Without the collection and the tensor's own name, unless it belongs to no layer."""
    inner = path.partition("/")[2]
    return inner.rpartition("/")[0] or inner


def _new_variables(config: ConfigDict, network: Network) -> Variables:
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
