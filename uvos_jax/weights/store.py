"""Reading weights from wherever they are, and exporting them as a folder."""

import functools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors.numpy import save

from uvos_jax.errors import InputError, refuse_all
from uvos_jax.models.network import variable_shapes
from uvos_jax.storage import staged, visible_entries
from uvos_jax.weights.compact import read_compact, write_compact
from uvos_jax.weights.description import (
    CHECKPOINTS,
    COMPACT_FORMAT,
    Model,
    describe,
    interpreting,
    rebuild,
)
from uvos_jax.weights.migration import with_present_names
from uvos_jax.weights.tensors import TENSORS, download, read_tensors

DESCRIPTION = "model.json"
SHIPPED = {path.name: path for path in visible_entries(Path(__file__).with_name("shipped"))}


def read_model(
    weights: str | Path = "motion", config: Any = None, backbone_weights: str | Path | None = None
) -> Model:
    """Read a shipped name, a work directory, an exported folder or a Hugging Face repository.

    `backbone_weights` is a local copy of the backbone that a compact export leaves to the hub.
    """
    shipped = SHIPPED.get(weights) if isinstance(weights, str) else None
    folder = shipped or Path(weights).expanduser()
    backbone_weights = backbone_weights or (config and config.backbone_weights)
    if "://" in str(weights) or (folder / CHECKPOINTS).is_dir():
        from uvos_jax.weights.workdir import read_checkpoint  # Orbax is slow to import

        description, variables = read_checkpoint(weights)
        network, preprocessing = rebuild(description, weights, config)
        model = Model(network, variables, preprocessing)
    elif (folder / DESCRIPTION).is_file():
        model = _read_export(folder.joinpath, weights, config, backbone_weights)
    elif isinstance(weights, str) and _is_repository(weights):
        fetch = functools.partial(download, weights, advice="No folder has that name either.")
        model = _read_export(fetch, weights, config, backbone_weights)
    else:
        cause = (
            f"it has no {DESCRIPTION} or {CHECKPOINTS}/" if folder.exists() else "no such folder"
        )
        raise InputError(
            f"{weights}: {cause}. Weights are a work directory, an exported folder, a Hugging Face "
            f"repository, or a shipped name: {', '.join(SHIPPED)}"
        )
    if not shipped:
        check_shapes(model, weights, "their own description")
        tensors = flatten_dict(model.variables, sep="/")
        broken = [path for path, tensor in tensors.items() if not np.isfinite(tensor).all()]
        refuse_all(f"{weights}: these tensors have values that are not finite:", broken, 5)
    return model


def export_model(
    model: Model, folder: Path, *, compact: bool = False, backbone_weights: str | None = None
) -> None:
    """Write `model.json` and the tensors to a new or empty folder. See docs/weights.md."""
    if folder.is_file() or visible_entries(folder):
        raise InputError(f"{folder}: it exists already; export to a new folder")
    tensors = {
        k: np.ascontiguousarray(v) for k, v in flatten_dict(model.variables, sep="/").items()
    }
    description = describe(model.network, model.preprocessing)
    with staged(folder) as draft:
        draft.mkdir()
        if compact:
            description |= write_compact(draft, model.network, tensors, backbone_weights)
        else:
            (draft / TENSORS).write_bytes(save(tensors))
        (draft / DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n")


def _is_repository(name: str) -> bool:
    """`owner/name`, unless `owner` is a folder here: then it is a mistyped path."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not Path(name).parent.exists()


def _read_export(
    fetch: Callable[[str], Path], source: object, config: Any, backbone_weights: str | Path | None
) -> Model:
    file = fetch(DESCRIPTION)
    try:
        description = json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file}: the file is not valid JSON ({error})") from None
    network, preprocessing = rebuild(description, source, config)
    if description["format"] == COMPACT_FORMAT:
        with interpreting(source):
            tensors = read_compact(fetch, network, description, backbone_weights)
    else:
        tensors = read_tensors(fetch(TENSORS))
    return Model(network, with_present_names(unflatten_dict(tensors, sep="/")), preprocessing)


def check_shapes(model: Model, source: object, network_source: str) -> None:
    needed, stored = (
        {path: leaf.shape for path, leaf in flatten_dict(tree, sep="/").items()}
        for tree in (variable_shapes(model.network), model.variables)
    )
    differences = [
        f"{path}: stored {stored.get(path)}, needed {needed.get(path)}"
        for path in sorted(needed | stored)
        if needed.get(path) != stored.get(path)
    ]
    refuse_all(f"{source}: the weights do not fit {network_source}:", differences, 5)
