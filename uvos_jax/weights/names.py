"""Name tables: where each of our parameters lies in a PyTorch checkpoint.

A table is a list of substitutions, applied in order to a path such as `block_1_0/expand/kernel`.
`{a,b}` in the result names several tensors, which are joined along our last axis.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uvos_jax.errors import InputError

Table = Sequence[tuple[str, str]]

_LEAVES: Table = (
    (r"/(kernel|scale)$", "/weight"),
    (r"/(mean|var)$", r"/running_\1"),
    ("/", "."),
)

MOBILENET_V2: Table = (  # timm
    (r"\bstem/norm", "bn1"),
    (r"\bstem/", "conv_stem/"),
    (r"block_0_0/depthwise/norm", "block_0_0/bn1"),
    (r"block_0_0/project/norm", "block_0_0/bn2"),
    (r"block_0_0/project", "block_0_0/conv_pw"),
    (r"expand/norm", "bn1"),
    (r"depthwise/norm", "bn2"),
    (r"project/norm", "bn3"),
    (r"expand/", "conv_pw/"),
    (r"depthwise/", "conv_dw/"),
    (r"project/", "conv_pwl/"),
    (r"block_(\d)_(\d)", r"blocks/\1/\2"),
)

VIT: Table = (  # transformers: DINOv2, and the encoder of DPT
    (r"embedding/project", "embeddings/patch_embeddings/projection"),
    (r"embedding/position", "embeddings/position_embeddings"),
    (r"embedding/class_token", "embeddings/cls_token"),
    (r"encoder_(\d+)", r"encoder/layer/\1"),
    (r"attention/qkv(_\d)?", "attention/attention/{query,key,value}"),
    (r"attention/out/", "attention/output/dense/"),
)

DINOV2: Table = (
    *VIT,
    (r"attention_norm", "norm1"),
    (r"mlp_norm", "norm2"),
    (r"attention_scale", "layer_scale1/lambda1"),
    (r"mlp_scale", "layer_scale2/lambda1"),
    (r"mlp_in", "mlp/fc1"),
    (r"mlp_out", "mlp/fc2"),
)


def source_names(path: str, table: Table) -> list[str]:
    for pattern, replacement in (*table, *_LEAVES):
        path = re.sub(pattern, replacement, path)
    if several := re.fullmatch(r"(.*)\{(.*)\}(.*)", path):
        return [several[1] + part + several[3] for part in several[2].split(",")]
    return [path]


def import_tensors(
    wanted: Mapping[str, Any], tensors: Mapping[str, np.ndarray], table: Table, source: object
) -> dict[str, np.ndarray]:
    """Fill every path of `wanted`, such as `params/stem/kernel`, whose values give the shapes."""
    imported = {}
    for path, target in wanted.items():
        names = source_names(path.partition("/")[2], table)
        try:
            parts = [_to_channels_last(tensors[name], path, target.shape) for name in names]
            imported[path] = np.concatenate(parts, -1) if len(parts) > 1 else parts[0]
            if imported[path].shape != target.shape:
                raise ValueError(f"{names[0]} has the shape {tensors[names[0]].shape}")
        except (KeyError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{source}: these weights are for another model: {cause}") from None
    return imported


def _to_channels_last(tensor: np.ndarray, path: str, shape: tuple[int, ...]) -> np.ndarray:
    if path.endswith("/kernel"):
        tensor = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor.T
        return tensor.reshape(-1, tensor.shape[-1]) if len(shape) == 2 else tensor
    if path.endswith("/position") and tensor.ndim == 3:
        return tensor[:, 1:].reshape(shape)  # the first belongs to the class token
    return tensor


def fold_class_position(tensors: dict[str, np.ndarray], prefix: str = "") -> dict[str, np.ndarray]:
    """Add a ViT's first position to its class token, which is where `PatchEmbedding` keeps it."""
    token, position = (f"{prefix}embeddings.{n}" for n in ("cls_token", "position_embeddings"))
    if token in tensors and position in tensors:
        return tensors | {token: tensors[token] + tensors[position][:, :1]}
    return tensors
