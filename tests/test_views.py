"""A frozen encoder, its cached views, and training on them."""

import os
import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import uvos_jax
from benchmarks.baselines.names import export_tensors
from tests.helpers import (
    assert_trees_close,
    logged,
    random_variables,
    saved,
    tiny_arguments,
    tiny_config,
    tiny_model,
)
from uvos_jax import InputError
from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.ops.mesh import along
from uvos_jax.training.config import network_of, preprocessing_of
from uvos_jax.training.input.augmentation import augment
from uvos_jax.training.input.order import plan_order
from uvos_jax.training.input.view_pipeline import ViewPipeline
from uvos_jax.training.input.views import _augmentation
from uvos_jax.training.sharding import data_mesh
from uvos_jax.training.step import TrainStep
from uvos_jax.weights import names, read_model

FROZEN = {"depth": False, "frozen_layers": 1, "half_size_cues": True, "hints": True}
ORDER = {"stages": tiny_config("mixed.py").stages, "datasets": ("davis16",), "batch_size": 4}
PICTURES = np.random.default_rng(0).normal(size=(3, 1, 32, 64, 3)).astype(np.float32)


def opened(data, *overrides, seed=0):
    config = tiny_config("mixed.py", "precision=float32", *overrides)
    pipeline, variables = (
        ViewPipeline(config, data),
        random_variables(network_of(config), seed=seed),
    )
    pipeline.use_encoder(variables)
    return pipeline, variables


@pytest.mark.parametrize("frozen_layers", [2, 1])
def test_frozen_layers_see_each_modality_alone_and_the_others_mix(frozen_layers):
    network, variables, _ = tiny_model(layers=2, **FROZEN | {"frozen_layers": frozen_layers})
    encode = jax.jit(lambda *pictures: network.apply(variables, *pictures, method="encode"))
    (frame, flow), (beside_another, _) = encode(*PICTURES[:2]), encode(*PICTURES[::2])
    assert (frame.shape, flow.shape) == ((1, 1 + 2 * 4, 48), (1, 1 + 1 * 2, 48))
    assert np.array_equal(frame, beside_another) == (frozen_layers == 2)
    np.testing.assert_array_equal(frame[..., :32], beside_another[..., :32])  # both from layer 1


def test_a_view_holds_what_the_network_computes_from_its_sample(data, empty_cache):
    unblanked = "augmentation.blank_frame_flow=0", "augmentation.blank_depth=0"
    pipeline, variables = opened(
        data, "model.depth=True", "datasets=davis16", "feature_dropout=0", *unblanked
    )
    config, network = pipeline.config, pipeline.cache.network

    @jax.jit
    def directly(sample):
        frame, flow, depth, truth = augment(_augmentation(config), sample)
        inputs = network_inputs(preprocessing_of(config), frame[None], flow[None], depth[None])
        return network.apply(variables, *inputs, method="encode"), frame, truth

    for position in range(6):
        view = pipeline.sample(position)
        features, frame, truth = directly(pipeline.view(pipeline.order[position])[0].sample())
        for tokens, scales, exact in zip(view.tokens, view.scales, features, strict=True):
            assert (np.abs(tokens * scales - exact[0]) <= 0.51 * scales + 1e-5).all()
        top, left = 8 * view.corner
        window = np.s_[top : top + 24, left : left + 40]
        np.testing.assert_allclose(view.truth, 255 * truth[window], atol=0.51)
        assert np.abs(view.frame - frame[window]).mean() < 4


def test_flow_is_blanked_on_reading_but_never_beside_a_pasted_object(data):
    def blank_share(paste):
        chances = "augmentation.blank_still_flow=0.5", f"augmentation.paste={paste}"
        pipeline, _ = opened(data, "datasets=duts", "steps=40", "views=1,2,1", *chances)
        blank = pipeline.cache.read(pipeline.blank, 1)["tokens"]
        is_blank = {"duts": [], "composed": []}
        for position, key in enumerate(pipeline.order):
            is_blank[key.dataset].append((pipeline.sample(position).tokens[1] == blank).all())
        assert not any(is_blank["composed"])
        return np.mean(is_blank["duts"])

    assert blank_share(paste=0) == pytest.approx(0.5, abs=0.12)
    assert blank_share(paste=1) == 0


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 9))
def test_views_are_spread_evenly_and_fewer_are_a_part_of_more(count, examples, seed):
    def views(count):
        config = SimpleNamespace(**ORDER | {"views": (count, 1, 1), "seed": seed}, view_uses=None)
        (leg,), _ = plan_order(config, {"davis16": [False] * examples}, None)
        return {key for key in leg.keys if key.dataset == "davis16"}

    assert len(views(count)) == count and views(count) < views(count + 3)
    assert np.ptp(np.bincount([key.place for key in views(count)], minlength=examples)) <= 1


def test_prepare_states_the_size_and_computes_only_what_is_missing(
    uvos, data, tmp_path, empty_cache, monkeypatch
):
    root = shutil.copytree(data, tmp_path / "data")

    def prepare(*overrides, **options):
        arguments = tiny_arguments("mixed.py", "steps=20", "views=10,6,3", *overrides)
        return uvos("prepare", *arguments, "--data", root, **options)

    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
        assert "is free. Set UVOS_CACHE" in prepare(fails=True)
    assert not list(empty_cache.rglob("*.safetensors"))
    assert "views: 20 take about 0.0 GB" in (first := prepare()) and "20 to compute" in first
    assert "; 0 to compute" in prepare("optimizer.weight_decay=0.1")
    shutil.copy(*(root / f"DAVIS2016/Annotations/480p/clip0/0000{t}.png" for t in (0, 4)))
    assert "; 0 to compute" not in prepare()


def test_another_encoder_has_other_views_and_a_damaged_one_is_made_again(data, empty_cache):
    (pipeline, _), (other, _) = opened(data), opened(data, seed=1)
    assert pipeline.cache.folder != other.cache.folder
    before = pipeline.sample(0)
    for file in empty_cache.rglob("*.safetensors"):
        os.truncate(file, 100)
    assert_trees_close(pipeline.sample(0), before, 0)


def test_four_devices_give_the_gradients_of_one_and_the_encoder_has_none(data):
    pipeline, variables = opened(data)
    batch, results = next(pipeline.batches()), []
    for count in 1, 4:
        step = TrainStep(pipeline.config, data_mesh(4, devices=jax.devices()[:count]))
        with jax.set_mesh(step.mesh):
            shardings = along(step.mesh, None), along(step.mesh, 1)
            program = jax.jit(step.gradients, in_shardings=shardings).lower(variables, batch)
            compiled = program.compile()
            results.append(jax.device_get(compiled(variables, batch)))
    assert "all-reduce" in compiled.as_text() and "all-gather" not in compiled.as_text()
    assert_trees_close(*results, 1e-4)
    gradients = flatten_dict(results[0][1], sep="/")
    assert not any(path.startswith(("embedding", "encoder")) for path in gradients)
    assert all(x.any() for path, x in gradients.items() if path.endswith("kernel"))


def test_a_run_learns_resumes_to_the_same_bits_and_exports_without_its_encoder(
    uvos, data, tmp_path, empty_cache, monkeypatch
):
    source = tiny_model(**FROZEN, refine_edges=False).variables
    backbone = tmp_path / "backbone.safetensors"
    save_file(export_tensors(source, names.DINOV2), backbone)
    settings = "pretrained=True", f"backbone_weights={backbone}", "average=0.5", "validation=None"
    config = tiny_config("mixed.py", *settings, "steps=40", "save_every=20", "log_every=10")
    uvos_jax.train(config, tmp_path / "whole", data)
    losses, end = logged(tmp_path / "whole", "loss"), saved(tmp_path / "whole", 40)
    assert losses[40] < 0.8 * losses[1]
    for part in "embedding", "encoder_0":
        assert part not in end["moments"]["first"]
        for tree in "variables", "average":
            assert_trees_close(end[tree]["params"][part], source["params"][part], 0)

    shutil.copytree(tmp_path / "whole", tmp_path / "resumed")
    shutil.rmtree(tmp_path / "resumed/checkpoints/40")
    shutil.rmtree(empty_cache / "views")
    uvos_jax.train(config, tmp_path / "resumed", data)
    assert_trees_close(saved(tmp_path / "resumed", 40), end, 0)

    local = "--backbone-weights", backbone
    uvos("export", tmp_path / "whole", "-o", tmp_path / "small", "--compact", *local)
    (part,) = (tmp_path / "small").glob("*.safetensors")
    assert b"encoder_0" not in part.read_bytes() and b"embedding" not in part.read_bytes()
    assert_trees_close(
        read_model(tmp_path / "small", None, backbone).variables, end["average"], 2e-3
    )


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("model.frozen_layers=0", "all its layers frozen"),
        ("model.frozen_layers=2", "from 0 to layers"),
        ("model.low_rank=2", "layers that are not frozen"),
        ("sizes=((32,32),)", "needs config.views and config.teacher"),
        ("views=5,5", "frames, stills and composed"),
        ("crop=20,20", "multiples of 8"),
    ],
)
def test_settings_that_views_cannot_serve_are_explained(data, tmp_path, override, cause):
    with pytest.raises(InputError, match=cause):
        uvos_jax.train(tiny_config("mixed.py", override), tmp_path, data)


def test_bfloat16_products_change_the_logits_only_by_rounding():
    network, variables, _ = tiny_model(**FROZEN, coarse_head=True)
    exact, rounded = (
        jax.jit(network.clone(bfloat16_products=on).apply)(variables, *PICTURES[:2])
        for on in (False, True)
    )
    assert 0 < np.abs(rounded - exact).max() < 0.03 * np.abs(exact).max()
    assert not network.for_precision("float32").bfloat16_products
