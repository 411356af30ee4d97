"""A student on its teacher's cached views and maps."""

import jax
import numpy as np
import pytest

import uvos_jax
from tests.helpers import SMALL, logged, tiny_model
from uvos_jax.inference.preprocessing import normalised
from uvos_jax.training import load_config
from uvos_jax.training.input.opening import open_pipeline
from uvos_jax.weights import export_model

SETTINGS = "pretrained=False", "size=64,64", "batch_size=4", "steps=2", "validation=None"


def taught(teacher, *overrides):
    views = "views=2,2,1", "sizes=((64,64),(32,32))", "precision=float32", f"teacher={teacher}"
    return load_config(SMALL, [*SETTINGS, *views, *overrides])


def test_steps_take_the_sizes_in_turn_with_the_teachers_own_maps(data, tmp_path, empty_cache):
    teacher = tiny_model(depth=False, frozen_layers=1, hints=True, coarse_head=True)
    export_model(teacher, tmp_path / "teacher")
    unblanked = "augmentation.blank_frame_flow=0", "augmentation.blank_still_flow=0"
    config = taught(tmp_path / "teacher", *unblanked, "log_every=1")
    pipeline = open_pipeline(config, data, teacher)
    assert list(pipeline.fill_caches())[-1] == "teacher's maps: 4 computed now"
    assert list(pipeline.fill_caches())[-1] == "teacher's maps: 0 computed now"

    large, small = pipeline.batches()
    assert (large.truth.shape, small.frame.shape) == ((1, 4, 64, 64), (1, 4, 32, 32, 3))
    pictures = normalised(teacher.preprocessing, [large.frame[0] / 255, large.flow[0] / 255], "f4")
    direct = jax.jit(teacher.network.apply)(teacher.variables, *pictures)
    assert np.corrcoef(direct.ravel(), large.teacher_logits.ravel())[0, 1] > 0.95

    uvos_jax.train(config, tmp_path / "run", data)
    config.teacher_weight = 0.0
    config.steps = 1
    uvos_jax.train(config, tmp_path / "alone", data)
    assert logged(tmp_path / "run", "loss")[1] > logged(tmp_path / "alone", "loss")[1] + 0.1


def test_a_teacher_without_views_is_refused(data):
    with pytest.raises(uvos_jax.InputError, match="views cannot be cached"):
        open_pipeline(taught("other"), data, tiny_model())
