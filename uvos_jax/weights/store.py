"""Reading weights from wherever they are, and exporting them as a folder."""

import json
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors.numpy import save

from uvos_jax.errors import InputError, refuse_all
from uvos_jax.models.network import Variables
from uvos_jax.storage import staged, visible_entries
from uvos_jax.weights.description import Model, describe, rebuild
from uvos_jax.weights.tensors import TENSORS, download, read_tensors

DESCRIPTION = "model.json"
SHIPPED = {path.name: path for path in visible_entries(Path(__file__).with_name("shipped"))}


def read_model(weights: str | Path = "motion", config: Any = None) -> Model:
    """Read a shipped name, a work directory, an exported folder or a Hugging Face repository."""
    shipped = SHIPPED.get(weights) if isinstance(weights, str) else None
    folder = shipped or Path(weights).expanduser()
    if "://" in str(weights) or (folder / "checkpoints").is_dir():
        from uvos_jax.weights.workdir import read_checkpoint  # Orbax is slow to import

        description, variables = read_checkpoint(weights)
    elif (folder / DESCRIPTION).is_file():
        description, variables = _read_export(folder / DESCRIPTION, folder / TENSORS)
    elif isinstance(weights, str) and _is_repository(weights):
        advice = "No folder has that name either."
        description, variables = _read_export(
            *(download(weights, n, advice) for n in (DESCRIPTION, TENSORS))
        )
    else:
        cause = f"it has no {DESCRIPTION} or checkpoints/" if folder.exists() else "no such folder"
        raise InputError(
            f"{weights}: {cause}. Weights are a work directory, an exported folder, a Hugging Face "
            f"repository, or a shipped name: {', '.join(SHIPPED)}"
        )
    network, preprocessing = rebuild(description, weights, config)
    model = Model(network, variables, preprocessing)
    if not shipped:
        check_shapes(model, weights, "their own description")
    return model


def export_model(model: Model, folder: Path) -> None:
    """Write `model.json` and `model.safetensors` to a new or empty folder."""
    if folder.is_file() or visible_entries(folder):
        raise InputError(f"{folder}: it exists already; export to a new folder")
    flat = flatten_dict(model.variables, sep="/")
    description = describe(model.network, model.preprocessing)
    with staged(folder) as draft:
        draft.mkdir()
        (draft / TENSORS).write_bytes(save({k: np.ascontiguousarray(v) for k, v in flat.items()}))
        (draft / DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n")


def _is_repository(name: str) -> bool:
    """`owner/name`, unless `owner` is a folder here: then it is a mistyped path."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not Path(name).parent.exists()


def _read_export(description: Path, tensors: Path) -> tuple[dict[str, Any], Variables]:
    try:
        parsed = json.loads(description.read_bytes())
    except ValueError as error:
        raise InputError(f"{description}: the file is not valid JSON ({error})") from None
    return parsed, unflatten_dict(read_tensors(tensors), sep="/")


def check_shapes(model: Model, source: object, network_source: str) -> None:
    abstract = jax.eval_shape(model.network.initial_variables, jax.random.key(0))
    needed, stored = (
        {path: leaf.shape for path, leaf in flatten_dict(tree, sep="/").items()}
        for tree in (abstract, model.variables)
    )
    differences = [
        f"{path}: stored {stored.get(path)}, needed {needed.get(path)}"
        for path in sorted(needed | stored)
        if needed.get(path) != stored.get(path)
    ]
    refuse_all(f"{source}: the weights do not fit {network_source}:", differences, 5)
