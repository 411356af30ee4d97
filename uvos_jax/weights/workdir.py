"""Reading weights from a work directory. `training.saving` writes it."""

from pathlib import Path
from typing import Any

from uvos_jax.errors import InputError
from uvos_jax.models.network import Variables
from uvos_jax.storage import visible_entries

CHECKPOINTS = "checkpoints"


def latest_checkpoint(workdir: Path) -> Path | None:
    """A save in progress has a suffix after its step, so this is always a finished one."""
    steps = [path for path in visible_entries(workdir / CHECKPOINTS) if path.name.isdecimal()]
    return max(steps, key=lambda path: int(path.name), default=None)


def read_checkpoint(workdir: Path) -> tuple[dict[str, Any], Variables]:
    """The description and the variables of the latest checkpoint, whatever devices saved it."""
    import jax
    import numpy as np
    from orbax.checkpoint import v1 as ocp

    if not (path := latest_checkpoint(workdir.resolve())):
        raise InputError(f"{workdir}: this run has not saved a checkpoint yet")
    try:
        stored = ocp.checkpointables_metadata(path)
        on_host = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), stored.metadata["variables"])
        variables = ocp.load_checkpointables(path, {"variables": on_host})["variables"]
        return stored.custom_metadata["model"], variables
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise InputError(f"{path}: the checkpoint is incomplete or damaged ({error})") from None
