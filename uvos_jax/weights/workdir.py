"""Reading weights from a work directory. `training.saving` writes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from etils import epath
from orbax.checkpoint import v1 as ocp

from uvos_jax.errors import InputError
from uvos_jax.models.network import Variables
from uvos_jax.weights.description import CHECKPOINTS, check_format
from uvos_jax.weights.migration import with_present_names


def checkpoint_folder(workdir: epath.PathLike) -> epath.Path:
    """Orbax needs an absolute path, or a URL such as gs://."""
    folder = epath.Path(workdir) / CHECKPOINTS
    return folder if "://" in str(folder) else folder.expanduser().resolve()


def latest_checkpoint(workdir: epath.PathLike) -> epath.Path | None:
    """The newest one whose save has finished."""
    folder = checkpoint_folder(workdir)
    finished = ocp.path.step.standard_name_format().find_all(folder) if folder.exists() else ()
    step = max((checkpoint.step for checkpoint in finished), default=None)
    return None if step is None else folder / str(step)


@contextmanager
def reading(checkpoint: epath.Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{checkpoint}: the checkpoint is incomplete or damaged ({cause})"
        ) from None


def read_metadata(checkpoint: epath.Path) -> Any:
    """`custom_metadata` holds the description under "model", and `metadata` the trees' shapes."""
    with reading(checkpoint):
        stored = ocp.checkpointables_metadata(checkpoint)
        check_format(stored.custom_metadata["model"], checkpoint)
        return stored


def read_checkpoint(workdir: epath.PathLike) -> tuple[dict[str, Any], Variables]:
    """The description and the latest weights, averaged if the run averages them."""
    if not (checkpoint := latest_checkpoint(workdir)):
        raise InputError(f"{workdir}: this run has not saved a checkpoint yet")
    stored = read_metadata(checkpoint)
    with reading(checkpoint):
        part = "average" if "average" in stored.metadata else "variables"
        on_host = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), stored.metadata[part])
        variables = ocp.load_checkpointables(checkpoint, {part: on_host})[part]
        return stored.custom_metadata["model"], with_present_names(variables)
