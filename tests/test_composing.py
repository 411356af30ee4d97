"""Composed clips, and their place among a run's samples."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import assert_trees_close, tiny_config
from uvos_jax import InputError
from uvos_jax.cues.flow import Dis
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.training import Stage
from uvos_jax.training.input.augmentation import Augmentation, augment
from uvos_jax.training.input.cluttering import compose_cluttered
from uvos_jax.training.input.composing import compose
from uvos_jax.training.input.pipeline import Pipeline

SIDES = st.integers(1, 40)


@given(
    st.integers(0, 2**32 - 1),
    st.lists(st.tuples(SIDES, SIDES, st.sampled_from([0, 0.02, 0.5, 1])), min_size=2, max_size=8),
    st.sampled_from([(32, 32), (32, 96), (96, 64)]),
    st.sampled_from([compose, compose_cluttered]),
)
def test_any_pictures_and_masks_compose(seed, shapes, size, compose):
    rng = np.random.default_rng(seed)
    parts = [
        (rng.integers(0, 256, (h, w, 3), np.uint8), rng.random((h, w)) < cover)
        for h, w, cover in shapes
    ]
    first, second, mask = compose(parts, size, rng)
    assert (first.shape, second.shape, mask.shape) == ((*size, 3), (*size, 3), size)
    assert any(own.any() for _, own in parts) or not mask.any()


@pytest.mark.parametrize("compose", [compose, compose_cluttered])
def test_what_is_labelled_moves_against_the_scene(compose):
    parts = [next(generate_clip(seed, 1, 96, 160))[:2] for seed in range(4)]
    parts, ratios = [(frame, mask > 0) for frame, mask in parts], []
    for seed in range(12):
        first, second, mask = compose(parts, (384, 672), np.random.default_rng(seed))
        (flow,) = Dis()([(first, second)])
        speed = np.linalg.norm(flow - np.median(flow, (0, 1)), axis=-1)
        assert 0 < (mask > 127).mean() < 0.6
        ratios.append(np.median(speed[mask > 127]) / np.median(speed[mask == 0]))
    assert np.median(ratios) > 3


def test_clutter_changes_only_its_share_of_the_composed_clips(data):
    def samples(clutter):
        config = tiny_config("motion.py", "steps=None", "size=64,96", f"clutter={clutter}")
        config.stages = (Stage(steps=6, stills=0.25, composed=0.5),)
        return [*map(Pipeline(config, data).sample, range(24))]

    pairs = zip(samples(0.0), samples(0.5), strict=True)
    changed = [a.is_composed for a, b in pairs if (a.picture != b.picture).any()]
    assert all(changed) and 0 < len(changed) < 12


def test_composed_clips_take_their_share_are_all_new_and_keep_their_flow(data):
    config = tiny_config("motion.py", "steps=None", "size=96,128")
    config.stages = (Stage(steps=3, stills=0.25, composed=0.5),)
    pipeline = Pipeline(config, data)
    batches = list(pipeline.batches())
    assert [(b.is_still.sum(), b.is_composed.sum()) for b in batches] == [(1, 2)] * 3
    assert len({x.tobytes() for b in batches for x in b.picture[b.is_composed]}) == 6
    assert_trees_close(next(pipeline.batches(2)), batches[2], 0)

    samples = {bool(s.is_composed): s for s in map(pipeline.sample, range(4)) if not s.is_still}
    for is_composed, sample in samples.items():
        assert (
            jax.jit(augment, static_argnums=0)(Augmentation(blank_frame_flow=1), sample).flow.any()
            == is_composed
        )
    with pytest.raises(InputError, match="what stills leaves"):
        Stage(steps=1, stills=0.7, composed=0.4)
