"""Starting a network from its pretrained backbone."""

from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from uvos_jax.errors import InputError
from uvos_jax.models import MixedTransformer, MotionGuidedNet, Network
from uvos_jax.models.network import Variables, variable_shapes
from uvos_jax.weights import names
from uvos_jax.weights.tensors import download, read_tensors

_BACKBONES: dict[type[Network], tuple[str, names.Table]] = {
    MotionGuidedNet: (
        "timm/mobilenetv2_100.ra_in1k",
        ((r"^(appearance|motion)/", ""), *names.MOBILENET_V2),
    ),
    MixedTransformer: ("facebook/dinov2-small", names.DINOV2),
}


def _backbone_of(network: Network) -> tuple[str, names.Table]:
    for kind, backbone in _BACKBONES.items():
        if isinstance(network, kind):
            return backbone
    raise InputError(f"{type(network).__name__} has no known backbone; set config.pretrained=False")


def backbone_file(
    network: Network, own_copy: str | None = None, flag: str = "--config.backbone_weights"
) -> Path:
    """The user's copy of the backbone, which they name with `flag`, or the hub's."""
    advice = f"Without a network, give a copy as {flag}=FILE."
    return Path(own_copy) if own_copy else download(backbone_repository(network), advice=advice)


def backbone_repository(network: Network) -> str:
    return _backbone_of(network)[0]


def backbone_tensors(network: Network, file: Path) -> dict[str, np.ndarray]:
    """The variables that a backbone's file gives, under paths such as `params/stem/kernel`."""
    shapes = flatten_dict(variable_shapes(network), sep="/")
    wanted = {path: shape for path, shape in shapes.items() if _is_pretrained(network, path)}
    tensors = names.fold_class_position(read_tensors(file))
    return names.import_tensors(wanted, tensors, _backbone_of(network)[1], file)


def starting_variables(network: Network, seed: int = 0, backbone: Path | None = None) -> Variables:
    """Random variables, but for the backbone's. Both streams, or all modalities, start alike."""
    key = jax.random.key(seed, impl="rbg")  # compiles in half the time of the default
    known = backbone_tensors(network, backbone) if backbone else {}

    @jax.jit
    def rest(key: jax.Array) -> dict[str, jax.Array]:
        drawn = flatten_dict(network.initial_variables(key), sep="/")
        return {path: value for path, value in drawn.items() if path not in known}

    return unflatten_dict(known | jax.device_get(rest(key)), sep="/")


def _is_pretrained(network: Network, path: str) -> bool:
    """A researcher's own attention takes DINOv2's projections only under the names qkv and out."""
    inner = path.partition("/")[2]
    is_new = "/attention/" in inner and not inner.split("/")[2].startswith(("qkv", "out"))
    return network.parameter_group(inner) == "backbone" and not is_new
