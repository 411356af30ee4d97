"""A run's Orbax checkpoints, and the recipe that made them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict
from orbax.checkpoint import v1 as ocp

from uvos_jax.errors import InputError, refuse_all
from uvos_jax.models.network import Variables
from uvos_jax.ops.mesh import along
from uvos_jax.training.config import default_config, network_of, preprocessing_of
from uvos_jax.training.optimizer import overlaid
from uvos_jax.training.stages import Stage
from uvos_jax.training.step import State
from uvos_jax.weights.description import MACHINE_OPTIONS, describe, to_plain
from uvos_jax.weights.migration import named_like, with_present_names
from uvos_jax.weights.workdir import checkpoint_folder, latest_checkpoint, read_metadata, reading

BEST = "best"  # a work directory of its own, inside the run's

# Settings that do not change what is learned, and so may change when a run resumes.
_FREE = (
    *(f"model.{option}" for option in MACHINE_OPTIONS),
    "backbone_weights",
    "depth_weights",
    "log_every",
    "paper_row",
    "profile",
    "raft_weights",
    "save_every",
    "shard_state",
    "teacher",
    "validate_every",
    "workers",
)
# Free too, unless a best or a starting score rests on them.
_VALIDATION = ("validation", "validation_flip", "validation_per_frame")


def recipe_of(config: ConfigDict) -> dict[str, Any]:
    """The settings that decide what is learned, as JSON data under dotted keys."""
    free = _FREE if config.keep_best or config.validate_start else _FREE + _VALIDATION
    flat = flatten_dict(config.to_dict(), sep=".")
    return {f"config.{key}": to_plain(value) for key, value in flat.items() if key not in free}


class Checkpoints:
    """A checkpoint at step N holds the state after N steps. The latest two are kept.

    The data's position, the stage and all random choices follow from N, so none is stored.

    Attributes:
        step: where the run stands, or 0.
        total: its length. It is stored, as a time budget must not be measured again.
        start_scores: with `validate_start`, the J&F on each data set before the first step.
    """

    def __init__(self, workdir: epath.Path, config: ConfigDict, inputs: dict[str, Any]) -> None:
        """`inputs` names what else must not change, such as the sizes of the data sets."""
        self.workdir, self.recipe = workdir, recipe_of(config) | inputs
        self.description = describe(network_of(config), preprocessing_of(config))
        self.step, self.total, self.best_score = 0, 0, -1.0
        self.start_scores: list[float] = []
        if latest := latest_checkpoint(workdir):
            stored = read_metadata(latest).custom_metadata
            self._refuse_another_recipe(_with_newer_settings(stored["recipe"], config))
            self.step, self.total = int(latest.name), stored["total_steps"]
            self.start_scores = stored.get("start_scores", [])
        if best := latest_checkpoint(workdir / BEST):
            self.best_score = read_metadata(best).custom_metadata["score"]
        self._main = _checkpointer(workdir, keep=2)

    def save(self, step: int, state: State) -> None:
        """Returns once the state is copied. Writing goes on in the background."""
        metadata = {"model": self.description, "recipe": self.recipe, "total_steps": self.total}
        metadata |= {"start_scores": self.start_scores} if self.start_scores else {}
        self.wait()
        self.step = step
        with self._saving():
            self._main.save_checkpointables_async(
                step, _parts(state), force=True, custom_metadata=metadata
            )

    def save_if_best(self, step: int, variables: Variables, score: float) -> None:
        if score > self.best_score:
            self.wait()  # so that the best never belongs to a step that a crash undoes
            metadata = {"model": self.description, "score": score}
            with self._saving(), _checkpointer(self.workdir / BEST, keep=1) as best:
                best.save_checkpointables(
                    step,
                    {"variables": variables},
                    force=True,
                    overwrite=True,
                    custom_metadata=metadata,
                )
            self.best_score = score

    def restore(self, shapes: State, shardings: State) -> State:
        def abstract(x: Any, sharding: Any = None) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding or whole)

        checkpoint = checkpoint_folder(self.workdir) / str(self.step)
        whole = along(jax.tree.leaves(shardings)[0].mesh, None)
        wanted = jax.tree.map(abstract, shapes, shardings)
        stored = read_metadata(checkpoint).metadata
        # Releases up to 0.3 stored moments for frozen kernels too.
        all_moments = jax.tree.map(abstract, with_present_names(stored["moments"]))
        parts = _parts(wanted._replace(moments=overlaid(all_moments, wanted.moments)))
        with reading(checkpoint):
            loaded = self._main.load_checkpointables(self.step, named_like(stored, parts))
        state = State(**with_present_names(loaded))
        moments = flatten_dict(state.moments)
        kept = {path: moments[path] for path in flatten_dict(wanted.moments)}
        return state._replace(moments=unflatten_dict(kept))

    def wait(self) -> None:
        """Until the last save is on disk."""
        with self._saving():
            self._main.wait()

    def close(self) -> None:
        """Waits for the last save."""
        with self._saving():
            self._main.close()

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax and TensorStore raise many kinds
            latest = latest_checkpoint(self.workdir)
            text = getattr(error, "strerror", None) or str(error)
            cause = text.partition("\n")[0].partition(" [")[0].rpartition(": ")[2]
            raise InputError(
                f"{self.workdir}: saving step {self.step} failed ({cause}). "
                f"The same command resumes from step {latest.name if latest else 0}."
            ) from None

    def _refuse_another_recipe(self, old: dict[str, Any]) -> None:
        changes = [
            f"{key} was {json.dumps(old.get(key))}, and is now {json.dumps(self.recipe.get(key))}"
            for key in old | self.recipe
            if old.get(key) != self.recipe.get(key)
        ]
        refuse_all(
            f"{self.workdir} holds another run; choose a new --workdir, or undo these:", changes
        )


def _with_newer_settings(stored: dict[str, Any], config: ConfigDict) -> dict[str, Any]:
    """For settings newer than a run: it had their defaults, and may validate in either way."""
    defaults = default_config(config.network)
    defaults.update(keep_best=config.keep_best, validation_per_frame=config.validation_per_frame)
    present = recipe_of(config)
    unstored = {key: value for key, value in recipe_of(defaults).items() if key in present}
    stages = [to_plain(Stage(steps=1)) | stage for stage in stored["config.stages"]]
    return unstored | stored | {"config.stages": stages}


def _parts(state: State) -> dict[str, Any]:
    return {name: tree for name, tree in state._asdict().items() if tree is not None}


def _checkpointer(workdir: epath.Path, keep: int) -> Any:
    return ocp.training.Checkpointer(
        checkpoint_folder(workdir),
        preservation_policy=ocp.training.preservation_policies.LatestN(keep),
        cleanup_tmp_directories=True,
    )
