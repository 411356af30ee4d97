"""Mixed flow estimators, distillation, low-rank fine-tuning, and the held-out split."""

import dataclasses
import shutil

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors.numpy import save_file

import uvos_jax
from benchmarks.baselines.names import export_tensors
from tests.helpers import (
    SMALL,
    assert_trees_close,
    saved,
    tiny_arguments,
    tiny_config,
    tiny_model,
)
from uvos_jax import InputError
from uvos_jax.datasets import open_dataset
from uvos_jax.inference import Segmenter
from uvos_jax.inference.record import Record
from uvos_jax.media.footage import frames_of_arrays
from uvos_jax.training.input.augmentation import Augmented
from uvos_jax.training.input.pipeline import Pipeline
from uvos_jax.training.teacher import soft_targets
from uvos_jax.weights import Preprocessing, export_model, names, read_model


class ConstantFlow:
    """In RAFT's place: every vector is (100, 100)."""

    batch_size, threads = 3, 1

    def __init__(self, file, precision):
        self.key = f"constant-{file.name}"

    def __call__(self, pairs):
        return [np.full((*first.shape[:2], 2), 100, np.float32) for first, _ in pairs]


@pytest.fixture
def constant_raft(monkeypatch):
    monkeypatch.setattr("uvos_jax.cues.raft.RaftFlow", ConstantFlow)


def test_raft_weights_give_their_share_of_the_flow_and_change_nothing_else(
    data, constant_raft, empty_cache
):
    def samples(*overrides):
        pipeline = Pipeline(tiny_config(SMALL, "steps=50", *overrides), data)
        list(pipeline.fill_caches())
        cached = set(empty_cache.rglob("*.npy"))
        batches = list(pipeline.batches())
        assert set(empty_cache.rglob("*.npy")) == cached
        assert_trees_close(next(pipeline.batches(30)), batches[30], 0)
        return jax.tree.map(lambda *x: np.concatenate(x, 1)[0], *batches)

    plain, mixed = samples(), samples("raft_weights=a")
    is_raft = (mixed.flow == 50).all((1, 2, 3))
    assert is_raft.mean() == pytest.approx(0.4, abs=0.08)
    assert set(mixed.is_still[is_raft]) == {True, False}
    np.testing.assert_array_equal(mixed.flow[~is_raft], plain.flow[~is_raft])
    assert_trees_close(mixed._replace(flow=0), plain._replace(flow=0), 0)


def test_a_mixed_run_is_scored_with_dis_and_resumes_only_with_its_raft(
    data, tmp_path, constant_raft
):
    (report,) = uvos_jax.train(tiny_config(SMALL, "raft_weights=a"), tmp_path, data)
    assert "flow: dis" in report.protocol
    for overrides in [], ["raft_weights=b"]:
        with pytest.raises(InputError, match='weights was "constant-a"'):
            uvos_jax.train(tiny_config(SMALL, *overrides), tmp_path, data)


def export_teacher(folder, logit):
    """A mixed transformer with depth, trained at another size, that gives one logit everywhere."""
    model = tiny_model(refine_edges=False)._replace(preprocessing=Preprocessing(size=(64, 128)))
    model.variables["params"]["head"]["kernel"][:] = 0
    model.variables["params"]["head"]["bias"][:] = logit
    export_model(model, folder)
    return f"teacher={folder}"


def test_a_student_follows_its_teacher_and_needs_neither_it_nor_depth(uvos, data, tmp_path):
    recipe = "steps=30", "teacher_weight=100", "validation=None", "optimizer.rates.head=0.2"
    coverage = []
    for logit in 6, -6:
        teacher = export_teacher(tmp_path / f"teacher{logit}", logit)
        config = tiny_config(SMALL, *recipe, teacher)
        uvos_jax.train(config, tmp_path / f"run{logit}", data)
        segmenter = uvos_jax.load(tmp_path / f"run{logit}", config=config)
        coverage.append(
            np.mean(list(uvos_jax.segment(segmenter, data / "DAVIS2016/JPEGImages/480p/clip2")))
        )
    assert coverage[0] > 0.9 and coverage[1] < 0.02
    assert not segmenter.model.network.uses_depth

    with pytest.raises(InputError, match="the teacher's weights was"):
        uvos_jax.train(config, tmp_path / "run6", data)
    moved = shutil.move(tmp_path / "teacher6", tmp_path / "moved")
    uvos_jax.train(tiny_config(SMALL, *recipe, f"teacher={moved}"), tmp_path / "run6", data)
    root = shutil.copytree(data, tmp_path / "data")
    (root / "DAVIS2016/Depth/480p/clip0/00001.png").unlink()
    command = "prepare", *tiny_arguments(SMALL, teacher), "--data", root
    assert "no depth for 00001" in uvos(*command, fails=True)


def test_the_targets_are_what_the_teacher_gives_in_use():
    teacher, rng = tiny_model(), np.random.default_rng(0)
    frame, depth = rng.integers(0, 256, (32, 64, 3), np.uint8), np.eye(32, 64, dtype=np.uint8) * 255
    flow = rng.normal(0, 3, (32, 64, 2)).astype(np.float32)
    (shown,) = frames_of_arrays([frame])
    record = dataclasses.replace(Record.of(shown, (32, 64)), flow=flow, depth=depth)
    (result,) = Segmenter(teacher).network([record])
    samples = Augmented(frame[None], flow[None], depth[None], np.zeros((1, 32, 64)))
    targets = jax.jit(lambda: soft_targets(teacher, samples, np.float32))()
    np.testing.assert_allclose(targets[0], jax.nn.sigmoid(result.logits), atol=1e-4)


def test_low_rank_adds_its_product_to_the_kernels():
    network, variables, _ = tiny_model(low_rank=2, shared_projections=False)
    params = flatten_dict(variables["params"], sep="/")
    layers = [path.removesuffix("low_rank_up") for path in params if path.endswith("_up")]
    assert len(layers) == 6 and all(layer.startswith("encoder_0/") for layer in layers)
    for layer in layers:
        change = params.pop(f"{layer}low_rank_down") @ params.pop(f"{layer}low_rank_up")
        params[f"{layer}kernel"] = params[f"{layer}kernel"] + change
    merged = variables | {"params": unflatten_dict(params, sep="/")}
    pictures = np.random.default_rng(0).normal(size=(3, 1, 32, 64, 3)).astype(np.float32)
    np.testing.assert_allclose(
        jax.jit(network.apply)(variables, *pictures),
        jax.jit(network.clone(low_rank=0).apply)(merged, *pictures),
        atol=1e-4,
    )


def test_a_low_rank_run_keeps_the_backbone_and_its_compact_export_leaves_it_out(
    uvos, data, tmp_path
):
    source = tiny_model(depth=False, refine_edges=False).variables
    backbone = tmp_path / "backbone.safetensors"
    save_file(export_tensors(source, names.DINOV2), backbone)
    settings = "pretrained=True", f"backbone_weights={backbone}", "model.low_rank=2", "average=0.9"
    config = tiny_config(
        "mixed.py:light",
        *settings,
        "model.refine_edges=False",
        "validation=None",
        "optimizer.weight_decay=100.0",
    )
    uvos_jax.train(config, tmp_path / "run", data)
    trained = saved(tmp_path / "run", 2)["variables"]["params"]["encoder_0"]
    np.testing.assert_array_equal(
        trained["mlp_in"]["kernel"], source["params"]["encoder_0"]["mlp_in"]["kernel"]
    )
    assert (
        trained["mlp_in"]["low_rank_up"].any() and trained["attention"]["out"]["low_rank_up"].any()
    )

    local = "--backbone-weights", backbone
    uvos("export", tmp_path / "run", "-o", tmp_path / "small", "--compact", *local)
    (part,) = (tmp_path / "small").glob("*.safetensors")
    assert b"encoder_0/mlp_in/kernel" not in part.read_bytes()
    uvos("eval", "--weights", tmp_path / "small", "--data", data, *local)
    uvos("export", tmp_path / "small", "-o", tmp_path / "whole", *local)
    assert_trees_close(*(read_model(tmp_path / name).variables for name in ("whole", "run")), 1e-3)


def test_the_held_out_sequences_are_a_fifth_of_train_and_never_fitted(data, tmp_path):
    root = shutil.copytree(data / "DAVIS2016", tmp_path / "DAVIS2016")
    lines = [f"/JPEGImages/480p/{name}/00000.jpg\n" for name in "gfedcba"]
    (root / "ImageSets/480p/train.txt").write_text("".join(lines))

    def sequences(split):
        return "".join(c.name for c in open_dataset(f"davis16:{split}", root, check=False).clips)

    assert (sequences("holdout"), sequences("fit")) == ("af", "bcdeg")
    (root / "ImageSets/480p/holdout.txt").write_text(lines[0])
    assert (sequences("holdout"), sequences("fit")) == ("g", "abcdef")
