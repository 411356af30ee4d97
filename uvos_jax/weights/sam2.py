"""The weights of SAM 2.1, as transformers' `Sam2VideoModel` stores them."""

import json
import re
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from uvos_jax.errors import InputError
from uvos_jax.models.network import Variables
from uvos_jax.models.sam2 import HieraSize, Sam2
from uvos_jax.weights import names
from uvos_jax.weights.tensors import TENSORS, download, read_tensors

SIZES = ("tiny", "small", "base-plus", "large")
CONFIG = "config.json"

_HIERA_KEYS = (  # in the order of `HieraSize`
    "blocks_per_stage",
    "embed_dim_per_stage",
    "num_attention_heads_per_stage",
    "window_size_per_stage",
    "global_attention_blocks",
    "window_positional_embedding_background_size",
)

SAM2: names.Table = (
    (r"^encoder/fine", "mask_decoder/conv_s0"),
    (r"^encoder/middle", "mask_decoder/conv_s1"),
    (r"^encoder/neck_", "vision_encoder/neck/convs/"),
    (r"^(encoder/block_\d+)/out", r"\1/attn/proj"),
    (r"^encoder/block_", "encoder/blocks/"),
    (r"^encoder/", "vision_encoder/backbone/"),
    (r"/qkv", "/attn/qkv"),
    (r"/skip", "/proj"),
    (r"/patches", "/patch_embed/projection"),
    (r"picture_positions", "pos_embed"),
    (r"window_positions", "pos_embed_window"),
    # Prompts
    (r"frequencies", "shared_embedding/positional_embedding"),
    (r"no_point", "not_a_point_embed/weight"),
    (r"no_mask", "no_mask_embed/weight"),
    (r"kinds", "point_embed/weight"),
    (r"mask_(\d)", r"mask_embed/conv\1"),
    (r"mask_norm", "mask_embed/norm"),
    (r"^prompts", "prompt_encoder"),
    # The decoder
    (r"^decoder/pointer", "object_pointer_proj"),
    (r"^decoder/block_", "decoder/transformer/layers/"),
    (r"^decoder", "mask_decoder"),
    (r"presence_token", "obj_score_token/weight"),
    (r"quality_token", "iou_token/weight"),
    (r"mask_tokens", "mask_tokens/weight"),
    (r"among_tokens", "self_attn"),
    (r"/to_image", "/cross_attn_token_to_image"),
    (r"/to_tokens", "/cross_attn_image_to_token"),
    (r"final_norm", "transformer/layer_norm_final_attn"),
    (r"/final/", "/transformer/final_attn_token_to_image/"),
    (r"double_norm", "upscale_layer_norm"),
    (r"double_", "upscale_conv"),
    (r"filter_", "output_hypernetworks_mlps/"),
    (r"quality", "iou_prediction_head"),
    (r"presence", "pred_obj_score_head"),
    # The memory encoder
    (r"shrink_norm_(\d)", r"mask_downsampler/layers/\1/norm"),
    (r"shrink_(\d)", r"mask_downsampler/layers/\1/conv"),
    (r"encoder/mask/", "encoder/mask_downsampler/final_conv/"),
    (r"encoder/picture", "encoder/feature_projection"),
    (r"encoder/out", "encoder/projection"),
    (r"(block_\d)/mlp/hidden_0", r"\1/pointwise_conv1"),
    (r"(block_\d)/mlp/last", r"\1/pointwise_conv2"),
    (r"block_", "memory_fuser/layers/"),
    (r"depthwise_kernel", "depthwise_conv/weight"),
    (r"depthwise_bias", "depthwise_conv/bias"),
    # Memory attention
    (r"memory_attention/ages", "memory_temporal_positional_encoding"),
    (r"memory_attention/pointer_ages", "temporal_positional_encoding_projection_layer"),
    (r"_mlp/hidden_0", "_linear1"),
    (r"_mlp/last", "_linear2"),
    (r"layer_(\d)_", r"layers/\1/"),
    (r"within", "self_attn"),
    (r"to_memory", "cross_attn_image"),
    # The rest, and what several parts have
    (r"mask_to_prompt", "mask_downsample"),
    (r"no_memory", "no_memory_embedding"),
    (r"absent_pointer", "no_object_pointer"),
    (r"/(?=query|key|value|out/)(\w)\w+", r"/\1_proj"),
    (r"/norm", "/layer_norm"),
    (r"hidden_0", "proj_in"),
    (r"hidden_1", "layers/0"),
    (r"/last", "/proj_out"),
    (r"/gain", ".scale"),
)


def read_sam2(source: str | Path | None = None) -> tuple[Sam2, Variables]:
    """`source` is a folder, or one of `SIZES` to fetch from the hub. The default is the first."""
    config, file = _files(source or SIZES[0])
    network = _described_by(config)
    tensors = {name: _rearranged(name, tensor) for name, tensor in read_tensors(file).items()}
    shapes = jax.eval_shape(network.init, jax.random.key(0), np.empty((32, 32, 3), np.uint8))
    imported = names.import_tensors(flatten_dict(shapes, sep="/"), tensors, SAM2, file)
    return network, unflatten_dict(imported, sep="/")


def _files(source: str | Path) -> list[Path]:
    if source in SIZES:
        advice = "Without a network, pass --track-weights a folder with a copy."
        repository = f"facebook/sam2.1-hiera-{source}"
        return [download(repository, name, advice) for name in (CONFIG, TENSORS)]
    if not (Path(source) / CONFIG).is_file():
        raise InputError(
            f"{source}: tracking needs a size of SAM 2.1 ({', '.join(SIZES)}), "
            f"or a folder with its {CONFIG} and {TENSORS}"
        )
    return [Path(source) / CONFIG, Path(source) / TENSORS]


def _described_by(file: Path) -> Sam2:
    try:
        config = json.loads(file.read_bytes())
        vision = config["vision_config"]
        size = HieraSize(*(tuple(vision["backbone_config"][key]) for key in _HIERA_KEYS))
        return Sam2(size, vision["fpn_hidden_size"], config["memory_attention_num_layers"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file}: this does not describe SAM 2.1 for video ({error!r})") from None


def _rearranged(name: str, tensor: np.ndarray) -> np.ndarray:
    """The tensors whose layout differs from ours by more than `import_tensors` allows for."""
    if re.search(r"pos_embed(_window)?$", name):
        return tensor.transpose(0, 2, 3, 1)
    if re.search(r"upscale_conv\d.weight", name):  # to a dense layer that gives 2 x 2 pixels
        return tensor.transpose(2, 3, 1, 0).reshape(-1, len(tensor))
    if re.search(r"upscale_conv\d.bias", name):
        return np.tile(tensor, 4)
    if name.endswith("depthwise_conv.weight"):
        return tensor[:, 0].transpose(1, 2, 0)
    if re.match(r"memory_attention.*[qk]_proj", name):  # rotary pairs, from neighbours to halves
        return np.concatenate([tensor[::2], tensor[1::2]])
    return tensor.squeeze() if re.match(r"no_|memory_temporal", name) else tensor
