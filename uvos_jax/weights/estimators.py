"""The weights of RAFT (torchvision's names) and DPT (transformers' names)."""

import math
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from uvos_jax.errors import InputError
from uvos_jax.models.dpt import PATCH, Dpt
from uvos_jax.models.network import Variables
from uvos_jax.models.raft import Raft
from uvos_jax.weights import names
from uvos_jax.weights.tensors import TENSORS, download, read_tensors

RAFT: names.Table = (
    (r"^(features|context)/out", r"\1/conv"),
    (r"^features/", "feature_encoder/"),
    (r"^context/", "context_encoder/"),
    (r"/(stem|block_\w+?)_norm/", r"/\1/1/"),
    (r"/(stem|block_\w+)/(kernel|bias)", r"/\1/0/\2"),
    (r"stem", "convnormrelu"),
    (r"block_(\d)_(\d)_conv", r"layer\1/\2/convnormrelu"),
    (r"block_(\d)_(\d)_skip", r"layer\1/\2/downsample"),
    (r"update/matches(\d)", r"update_block/motion_encoder/convcorr\1/0"),
    (r"update/vectors(\d)", r"update_block/motion_encoder/convflow\1/0"),
    (r"update/motion", "update_block/motion_encoder/conv/0"),
    (r"^gru(\d)_gates", r"update_block/recurrent_block/convgru\1/conv{z,r}"),
    (r"^gru(\d)_candidate", r"update_block/recurrent_block/convgru\1/convq"),
    (r"update/head(\d)", r"update_block/flow_head/conv\1"),
    (r"mask1", "mask_predictor/convrelu/0"),
    (r"mask2", "mask_predictor/conv"),
)

DPT: names.Table = (
    (r"^(embedding|encoder)", r"dpt/\1"),
    *names.VIT,
    (r"attention_norm", "layernorm_before"),
    (r"mlp_norm", "layernorm_after"),
    (r"mlp_in", "intermediate/dense"),
    (r"mlp_out", "output/dense"),
    (r"^readout_(\d)", r"neck/reassemble_stage/readout_projects/\1/0"),
    (r"^project_(\d)", r"neck/reassemble_stage/layers/\1/projection"),
    (r"^spread_(\d)_", r"neck/reassemble_stage/layers/\1/resize/"),
    (r"^shrink", "neck/reassemble_stage/layers/3/resize"),
    (r"^neck_(\d)", r"neck/convs/\1"),
    (r"^fusion_(\d)_project", r"neck/fusion_stage/layers/\1/projection"),
    (
        r"^fusion_(\d)_residual(\d)_conv",
        r"neck/fusion_stage/layers/\1/residual_layer\2/convolution",
    ),
    (r"^head_", "head/head/"),
)


def read_raft(file: Path) -> tuple[Raft, Variables]:
    """Small or large, as the file's tensors show."""
    tensors = read_tensors(file)
    network = Raft(large="mask_predictor.conv.weight" in tensors)
    inputs = np.empty((1, 128, 128, 3), np.float32), np.zeros((1, 2), np.int32)
    return network, _fill(network, inputs, tensors, RAFT, file)


def dpt_file(own_copy: str | Path | None = None) -> Path:
    if not own_copy:
        return download("Intel/dpt-large", advice="Without a network, pass --depth-weights a copy.")
    return Path(own_copy) / TENSORS if Path(own_copy).is_dir() else Path(own_copy)


def read_dpt(file: Path) -> tuple[Dpt, Variables]:
    """A DPT on a plain ViT, whose sizes the file's tensors show."""
    tensors = names.fold_class_position(read_tensors(file), "dpt.")
    try:
        _, positions, width = tensors["dpt.embeddings.position_embeddings"].shape
        necks = [tensors[f"neck.convs.{level}.weight"].shape for level in range(4)]
    except KeyError as error:
        raise InputError(
            f"{file}: these weights are for another model: it has no {error}"
        ) from None
    side = PATCH * math.isqrt(positions - 1)
    layers = sum(name.endswith("layernorm_before.bias") for name in tensors)
    network = Dpt(side, width, layers, tuple(shape[1] for shape in necks), necks[0][0])
    return network, _fill(network, (np.empty((1, side, side, 3), np.float32),), tensors, DPT, file)


def _fill(
    network: nn.Module,
    inputs: tuple[np.ndarray, ...],
    tensors: dict[str, np.ndarray],
    table: names.Table,
    file: Path,
) -> Variables:
    wanted = flatten_dict(jax.eval_shape(network.init, jax.random.key(0), *inputs), sep="/")
    return unflatten_dict(names.import_tensors(wanted, tensors, table, file), sep="/")
