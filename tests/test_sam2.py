"""SAM 2.1 with tiny random weights: its reader, its memory, and `--track` from end to end."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from PIL import Image
from safetensors.numpy import save_file

from tests.helpers import random_variables
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.errors import InputError
from uvos_jax.inference import Segmenter, evaluate
from uvos_jax.inference.tracking import Sam, scene
from uvos_jax.models import Network
from uvos_jax.models.sam2 import HieraSize, Recalled, Sam2
from uvos_jax.settings import Settings
from uvos_jax.weights import Model, Preprocessing, names
from uvos_jax.weights.sam2 import SAM2, read_sam2

TINY = Sam2(HieraSize((1, 1, 2, 1), (4, 8, 16, 32), (1, 1, 2, 2), (8, 4, 3, 2), (3,)), 16, 1)
CONFIG = {
    "memory_attention_num_layers": 1,
    "vision_config": {
        "fpn_hidden_size": 16,
        "backbone_config": {
            "blocks_per_stage": [1, 1, 2, 1],
            "embed_dim_per_stage": [4, 8, 16, 32],
            "num_attention_heads_per_stage": [1, 1, 2, 2],
            "window_size_per_stage": [8, 4, 3, 2],
            "global_attention_blocks": [3],
            "window_positional_embedding_background_size": [7, 7],
        },
    },
}


def as_transformers_stores_it(name, x):
    if "pos_embed" in name:
        return x.transpose(0, 3, 1, 2)
    if "upscale_conv" in name:
        return (
            x[: len(x) // 4] if x.ndim == 1 else x.reshape(len(x), 2, 2, -1).transpose(0, 3, 1, 2)
        )
    if "depthwise_conv.weight" in name:
        return x.transpose(2, 0, 1)[:, None]
    if name.endswith("weight") and not re.search(
        r"(tokens?|point_embed|no_mask_embed).weight", name
    ):
        return x.transpose(3, 2, 0, 1) if x.ndim == 4 else x.T
    return x


@pytest.fixture(scope="module")
def variables():
    return random_variables(TINY, np.zeros((32, 32, 3), np.uint8))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, variables):
    folder, tensors = tmp_path_factory.mktemp("sam"), {}
    for path, value in flatten_dict(variables["params"], sep="/").items():
        [name] = names.source_names(path, SAM2)
        tensors[name] = np.ascontiguousarray(as_transformers_stores_it(name, value))
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


def test_a_folder_is_read_with_each_tensor_in_its_place(folder, variables):
    network, read = read_sam2(folder)
    assert network == TINY
    for path, value in flatten_dict(read, sep="/").items():
        if not re.search(r"double_\d/bias|memory_attention.*(query|key)", path):  # rearranged
            np.testing.assert_array_equal(value, flatten_dict(variables, sep="/")[path], path)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "tiny, small, base-plus, large"),
        ("{", "does not describe SAM 2.1"),
        ('{"model_type": "dinov2"}', "does not describe SAM 2.1"),
        (json.dumps(CONFIG), "model.safetensors: no such file"),
    ],
)
def test_other_folders_are_refused(tmp_path, config, message):
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(InputError, match=message):
        read_sam2(tmp_path)


def test_only_the_filled_places_of_memory_count(variables):
    rng = np.random.default_rng(0)
    tokens, maps, pointers = (rng.normal(size=s) for s in [(2, 4, 16), (3, 2, 4, 4), (3, 16)])

    @jax.jit
    def attended(recalled):
        return TINY.apply(variables, method=lambda sam: sam.memory_attention(tokens, recalled))

    ages = np.array([0, 1, -1])
    padded = attended(Recalled(maps, ages, pointers, ages))
    bare = attended(Recalled(maps[:2], ages[:2], pointers[:2], ages[:2]))
    np.testing.assert_allclose(padded, bare, atol=1e-5)
    assert np.abs(attended(Recalled(maps, ages % 3, pointers, ages % 3)) - bare).max() > 1e-3


class Square(Network):
    def __call__(self, frame, flow):
        return jnp.full(frame.shape[:3], -5.0).at[:, 20:40, 30:50].set(5)


def test_scoring_tracks_and_says_so(folder, tmp_path, monkeypatch):
    for time, (frame, mask, _) in enumerate(generate_clip(0, 4, 64, 96)):
        for kind, picture in ("frames", frame), ("masks", mask):
            (tmp_path / kind / "clip").mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(tmp_path / kind / "clip" / f"{time}.png")
    monkeypatch.setattr(scene, "SMALL_SIDE", 96)
    steps, run = set(), Sam._run
    monkeypatch.setattr(Sam, "_run", lambda sam, *args: steps.add(args[0]) or run(sam, *args))
    model = Model(Square(), {}, Preprocessing(size=(64, 96)))
    report = evaluate(Segmenter(model, Settings(track_weights=folder)), "folders", tmp_path)
    assert f"tracked with SAM 2.1 ({folder.name})" in report.protocol
    assert steps >= {"encode", "prompt", "anchor", "follow"}
