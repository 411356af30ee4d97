"""The training loop."""

from pathlib import Path

import jax
from ml_collections import ConfigDict

from uvos_jax.errors import InputError
from uvos_jax.scoring import Report
from uvos_jax.training.config import check_config
from uvos_jax.training.input.pipeline import Pipeline
from uvos_jax.training.logbook import Logbook
from uvos_jax.training.saving import Checkpoints, open_workdir
from uvos_jax.training.sharding import data_mesh, replicated
from uvos_jax.training.stages import rate_schedule
from uvos_jax.training.step import State, TrainStep
from uvos_jax.training.validation import Validation
from uvos_jax.weights.backbones import backbone_file, starting_variables


def train(config: ConfigDict, workdir: str | Path, data: str | Path | None = None) -> list[Report]:
    """Train on all local devices, or resume the run in `workdir`. Returns the final validation."""
    check_config(config)
    if "://" in str(workdir):
        raise InputError(f"{workdir}: a work directory must be a local or mounted folder")
    workdir, mesh = Path(workdir), data_mesh(config.batch_size)
    pipeline = Pipeline(config, data)
    validation = Validation(config, data, pipeline.loader)
    train_step = TrainStep(config, rate_schedule(config.stages, pipeline.lengths), mesh)
    total = sum(pipeline.lengths)

    with open_workdir(workdir, config) as checkpoints:
        first = checkpoints.step
        devices = f"{mesh.size} x {mesh.devices.flat[0].device_kind}"
        print(f"Training in {workdir} on {devices}, from step {first} to {total}", flush=True)
        state = _starting_state(config, train_step, checkpoints)
        pipeline.fill_caches(first)
        logbook = Logbook(workdir, total, config.batch_size)
        for step, batch in enumerate(pipeline.batches(first), first + 1):
            state, measures = train_step(state, batch, step - 1)
            logbook.add(step, measures)
            saves = step % config.save_every == 0 or step == total
            validates = config.validate_every and step % config.validate_every == 0 and step < total
            if saves or validates or step % config.log_every == 0 or step == first + 1:
                logbook.write_progress(step)  # raises unless every step so far was finite
            if saves:
                checkpoints.save(step, state)
            if validates:
                logbook.write_validation(step, validation(state.variables))
        reports = validation(state.variables)
        logbook.write_validation(total, reports)
    return reports


def _starting_state(config: ConfigDict, train_step: TrainStep, checkpoints: Checkpoints) -> State:
    network, everywhere = train_step.network, replicated(train_step.mesh)
    if checkpoints.step:
        shapes = train_step.initial_state(
            jax.eval_shape(network.initial_variables, jax.random.key(0))
        )
        placed = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=everywhere), shapes
        )
        return checkpoints.restore(placed)
    backbone = backbone_file(network, config.backbone_weights) if config.pretrained else None
    state = train_step.initial_state(starting_variables(network, config.seed, backbone))
    return jax.device_put(state, everywhere)
