"""The work directory: one job at a time, Orbax checkpoints, and the recipe that made them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict
from orbax.checkpoint import v1 as ocp

from uvos_jax.errors import InputError, refuse_all
from uvos_jax.scoring.comparison import SETTINGS
from uvos_jax.training.config import network_of, preprocessing_of
from uvos_jax.training.step import State
from uvos_jax.weights.description import check_format, describe, to_plain
from uvos_jax.weights.workdir import CHECKPOINTS

# Settings that do not change what is learned, and so may change when a run resumes.
_FREE = (
    "backbone_weights",
    "depth_weights",
    "log_every",
    "model.implementation",
    "paper_row",
    "raft_weights",
    "save_every",
    "validate_every",
    "validation",
    "validation_flip",
    "workers",
)


def recipe_of(config: ConfigDict) -> dict[str, Any]:
    """The settings that decide what is learned, as JSON data under dotted keys."""
    flat = flatten_dict(config.to_dict(), sep=".")
    return {key: to_plain(value) for key, value in flat.items() if key not in _FREE}


class Checkpoints:
    """A checkpoint at step N holds the state after N steps. The latest two are kept."""

    def __init__(self, workdir: Path, config: ConfigDict, checkpointer: Any) -> None:
        self.workdir, self.checkpointer = workdir, checkpointer
        model = describe(network_of(config), preprocessing_of(config))
        self.metadata = {"model": model, "recipe": recipe_of(config)}
        self.step = checkpointer.latest.step if checkpointer.latest else 0
        if self.step:
            self._refuse_another_recipe()

    def save(self, step: int, state: State) -> None:
        """Returns once the state is copied. Writing goes on in the background."""
        self.checkpointer.save_checkpointables_async(
            step, state._asdict(), force=True, custom_metadata=self.metadata
        )

    def restore(self, abstract: State) -> State:
        with self._reading():
            return State(**self.checkpointer.load_checkpointables(self.step, abstract._asdict()))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax and TensorStore raise many kinds
            path = self.workdir / CHECKPOINTS / str(self.step)
            raise InputError(f"{path}: the checkpoint is incomplete or damaged ({error})") from None

    def _refuse_another_recipe(self) -> None:
        with self._reading():
            stored = self.checkpointer.checkpointables_metadata(self.step).custom_metadata
            description, old = stored["model"], stored["recipe"]
        check_format(description, self.workdir)
        # A setting that the stored recipe lacks came in a later release, and is at its default.
        new = self.metadata["recipe"]
        changes = [
            f"config.{key} was {json.dumps(old[key])}, and is now {json.dumps(new.get(key))}"
            for key in old
            if old[key] != new.get(key)
        ]
        refuse_all(
            f"{self.workdir} holds a run with other settings; choose a new --workdir:", changes
        )


@contextmanager
def open_workdir(workdir: Path, config: ConfigDict) -> Iterator[Checkpoints]:
    """Hold `workdir` for this job. Leaving waits for the last save."""
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{workdir}: another job is training here") from None
    checkpointer = ocp.training.Checkpointer
    keep = ocp.training.preservation_policies.LatestN(2)
    folder = workdir.resolve() / CHECKPOINTS
    with (
        lock,
        checkpointer(folder, preservation_policy=keep, cleanup_tmp_directories=True) as manager,
    ):
        checkpoints = Checkpoints(workdir, config, manager)
        (workdir / SETTINGS).write_text(json.dumps(to_plain(config.to_dict()), indent=1) + "\n")
        yield checkpoints
