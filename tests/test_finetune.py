"""Fine-tuning on one's own clips: the split, the length, the verdict and a partial start."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uvos_jax
from tests.helpers import SMALL, assert_trees_close, logged, save, saved, tiny_config, tiny_model
from uvos_jax import InputError
from uvos_jax.datasets import Clip, open_dataset
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.datasets.holding_out import hold_out
from uvos_jax.scoring import Report
from uvos_jax.training import load_config
from uvos_jax.training.config import network_of
from uvos_jax.training.input.order import plan_order
from uvos_jax.training.starting import first_variables
from uvos_jax.training.verdict import verdict
from uvos_jax.weights import export_model, read_model


def write_clip(root, annotated, seed=0):
    for t, (frame, mask, _) in enumerate(generate_clip(seed, 8, 48, 96)):
        save(root / f"frames/{t}.png", frame)
        if t in annotated:
            save(root / f"masks/{t}.png", mask)
    return root


def masks_of(clips):
    return [(clip.name, stem) for clip in clips for stem in clip.annotated]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12).filter(lambda counts: counts != [1]))
def test_every_mask_is_trained_on_or_scored_and_never_both(counts):
    frames = dict.fromkeys(range(60))
    clips = [
        Clip(n, frames, dict.fromkeys(range(0, 2 * c, 2)), Path()) for n, c in enumerate(counts)
    ]
    fit, holdout = map(masks_of, hold_out(clips))
    assert fit and holdout and sorted(fit + holdout) == masks_of(clips)
    for name, stem in holdout:
        trained = [other for clip, other in fit if clip == name]
        assert not trained if len(clips) >= 5 else all(other < stem for other in trained)


def test_a_users_own_split_is_kept_and_unusable_data_is_explained(tmp_path):
    def annotated(split, root):
        return [stem for _, stem in masks_of(open_dataset(f"folders:{split}", root).clips)]

    with pytest.raises(InputError, match="there is no frames/"):
        annotated("fit", tmp_path)
    with pytest.raises(InputError, match="only one mask"):
        annotated("fit", write_clip(tmp_path / "train", [3]))
    write_clip(tmp_path / "val", [1, 2])
    assert (annotated("fit", tmp_path), annotated("holdout", tmp_path)) == (["3"], ["1", "2"])
    shutil.rmtree(tmp_path / "train/masks")
    with pytest.raises(InputError, match="masks: no such folder"):
        annotated("holdout", tmp_path / "train")


@pytest.mark.parametrize(("masks", "steps"), [(2, 100), (16, 200), (900, 2000)])
def test_the_length_and_the_views_suit_the_data(masks, steps):
    config = load_config("finetune:mixed")
    (leg,), _ = plan_order(config, {"folders:fit": [False] * masks}, None)
    assert len(leg.positions) == steps * config.batch_size == len(leg.keys) * config.view_uses
    assert {key.place for key in leg.keys} == set(range(masks))


def test_one_still_among_frames_is_drawn_as_often_as_each_of_them():
    _, order = plan_order(load_config("finetune"), {"folders:fit": [True] + [False] * 15}, None)
    assert np.ptp(np.bincount([key.place for key in order])) <= 2


def test_the_included_motion_fits_the_recipe():
    config = load_config("finetune")
    assert_trees_close(first_variables(config, network_of(config)), read_model().variables, 0)


def test_a_run_compares_with_its_start_after_resuming_and_refuses_other_clips(tmp_path, capsys):
    clip, run = write_clip(tmp_path / "clip", [0, 3, 6]), tmp_path / "run"
    recipe = load_config("finetune")
    config = tiny_config(SMALL, "steps=20", "save_every=10")
    config.update({k: recipe[k] for k in ("datasets", "validation", "validate_start", "stages")})
    (report,) = uvos_jax.train(config, run, clip)
    assert report.frames["clip"]["names"] == ["6"]
    start, said = logged(run, "validation")[0]["jf"], capsys.readouterr().out.splitlines()[-1]
    assert said == verdict(start, report) and "is better" in said

    end = saved(run, 20)
    shutil.rmtree(run / "checkpoints/20")
    uvos_jax.train(config, run, clip)
    assert capsys.readouterr().out.splitlines()[-1] == said
    assert_trees_close(saved(run, 20), end, 0)
    with pytest.raises(InputError, match="the data's checksum was"):
        uvos_jax.train(config, run, write_clip(tmp_path / "other", [0, 3, 6], seed=1))


@pytest.mark.parametrize(("end", "words"), [(0.58, "WORSE"), (0.6004, "no better")])
def test_a_result_that_is_no_gain_is_called_so(end, words):
    report = Report("folders:holdout; ...", {"jf": end}, {}, {"a": {"names": ["1", "2"]}})
    assert f"is {words}: J&F went from 60.0" in verdict(0.6, report)
    assert "(2 masks). Keep using" in verdict(0.6, report)


def test_a_partial_start_loads_what_fits_and_lists_the_rest(tmp_path, capsys):
    stored = tiny_model(depth=False, refine_edges=False, coarse_head=True, enhancement=None)
    export_model(stored, tmp_path / "old")
    settings = f"start_from={tmp_path}/old", "model.depth=False", "model.enhancement=None"
    config = tiny_config("mixed.py:whole", *settings)
    with pytest.raises(InputError, match="partial_start=True"):
        first_variables(config, network_of(config))

    config.partial_start = True
    new, old = first_variables(config, network_of(config))["params"], stored.variables["params"]
    assert_trees_close(new["decoder_1"], old["decoder_1"], 0)
    assert "refiner" in new and "coarse" not in new
    listed = capsys.readouterr().out
    assert "  refiner/" in listed and "  coarse is not used" in listed and "decoder" not in listed
