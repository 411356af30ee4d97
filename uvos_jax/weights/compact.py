"""Format 2: half-precision kernels in small files, without the hub backbone's frozen tensors."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from uvos_jax.errors import InputError
from uvos_jax.models import MotionGuidedNet, Network
from uvos_jax.nn.low_rank import ADAPTERS
from uvos_jax.weights.backbones import backbone_file, backbone_repository, backbone_tensors
from uvos_jax.weights.description import COMPACT_FORMAT
from uvos_jax.weights.migration import in_fingerprint_order
from uvos_jax.weights.tensors import download, fingerprint, read_tensors

PART_BYTES = 15 * 2**20  # of tensors in one file, which leaves its header room below 16 MiB

Tensors = dict[str, np.ndarray]


def _part_name(index: int, count: int) -> str:
    return f"model-{index + 1:05d}-of-{count:05d}.safetensors"


def _frozen(network: Network, tensors: Tensors) -> list[str]:
    paths = [path.removeprefix("params/") for path in tensors if path.startswith("params/")]
    return in_fingerprint_order(f"params/{path}" for path in network.frozen(paths))


def write_compact(
    folder: Path, network: Network, tensors: Tensors, backbone_copy: str | None
) -> dict[str, Any]:
    """Write the tensors' files, and return what the description gains."""
    borrowed = {}
    # MobileNetV2 is small, so its frozen stages are kept and need no download.
    if not isinstance(network, MotionGuidedNet) and (frozen := _frozen(network, tensors)):
        file = backbone_file(network, backbone_copy, "--backbone-weights")
        backbone = backbone_tensors(network, file)
        # To within float16, as the run may have started from such a copy.
        same = (
            p for p in frozen if p in backbone and np.allclose(tensors[p], backbone[p], 1e-3, 1e-7)
        )
        borrowed = {path: backbone[path] for path in same}

    parts: list[Tensors] = [{}]
    for path, tensor in tensors.items():
        if path in borrowed:
            continue
        if path.endswith(("kernel", *ADAPTERS)) and np.abs(tensor).max() < np.finfo("f2").max:
            tensor = tensor.astype(np.float16)
        if parts[-1] and sum(x.nbytes for x in parts[-1].values()) + tensor.nbytes > PART_BYTES:
            parts.append({})
        parts[-1][path] = tensor
    for index, part in enumerate(parts):
        (folder / _part_name(index, len(parts))).write_bytes(save(part))

    source = None
    if borrowed:
        source = {
            "repository": backbone_repository(network),
            "sha256": fingerprint(borrowed.values()),
        }
    return {"format": COMPACT_FORMAT, "parts": len(parts), "backbone": source}


def read_compact(
    fetch: Callable[[str], Path],
    network: Network,
    description: Mapping[str, Any],
    backbone_copy: str | Path | None,
) -> Tensors:
    """The inverse of `write_compact`. `fetch` finds one of the export's files by its name."""
    tensors: Tensors = {}
    for index in range(description["parts"]):
        tensors |= read_tensors(fetch(_part_name(index, description["parts"])))
    if source := description["backbone"]:
        advice = "Without a network, give a copy as --backbone-weights."
        file = Path(backbone_copy or download(source["repository"], advice=advice))
        backbone = backbone_tensors(network, file)
        borrowed = {
            path: backbone[path]
            for path in _frozen(network, backbone | tensors)
            if path not in tensors
        }
        if fingerprint(borrowed.values()) != source["sha256"]:
            raise InputError(
                f"{file}: this is not the {source['repository']} that the weights were made with"
            )
        tensors |= borrowed
    return tensors
