"""The segmenter's settings, key frames, partial runs and live input."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uvos_jax
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.inference import Segmenter
from uvos_jax.inference.segmenter import FAST_GAP
from uvos_jax.media.footage import frames_of_arrays
from uvos_jax.metrics import region_similarity
from uvos_jax.models import Network
from uvos_jax.settings import Settings
from uvos_jax.weights import Model, Preprocessing


class Redness(Network):
    def __call__(self, frame, flow):
        return 4 * jnp.tanh(frame[..., 0] - frame[..., 2] - 2) + 0.1 * flow[..., 0]


def segmenter_with(**options):
    return Segmenter(Model(Redness(), {}, Preprocessing((96, 160))), Settings(**options))


def red_square(count):
    grey = np.random.default_rng(0).integers(60, 160, (16, 24, 1), np.uint8)
    frames = np.tile(grey.repeat(4, 0).repeat(4, 1), (count, 1, 1, 3))
    for t, frame in enumerate(frames):
        frame[20:44, 8 + 2 * t : 32 + 2 * t] = frames[0, :24, 60:84] // 2 * (1, 0, 0) + (170, 0, 0)
    return frames


def test_fast_runs_the_network_on_key_frames_and_carries_their_masks(monkeypatch):
    frames, segmenter, seen = red_square(14), segmenter_with(fast=True), []
    run = segmenter.network._run
    monkeypatch.setattr(
        segmenter.network, "_run", lambda batch: (seen.append(batch[0].number), run(batch))
    )
    for frame, mask in zip(frames, uvos_jax.segment(segmenter, frames), strict=True):
        assert region_similarity(mask, frame[..., 2] == 0) > 0.88
    assert seen == [*range(0, 13, FAST_GAP), 13]
    assert "fast" in segmenter.notes


@settings(max_examples=8, deadline=None)
@given(st.booleans(), st.sets(st.integers(0, 29), min_size=1, max_size=3), st.integers(0, 28))
def test_wanted_frames_get_the_logits_of_a_whole_run(fast, wanted, repeated):
    arrays = [frame for frame, _, _ in generate_clip(0, 30, 64, 96)]
    arrays[repeated + 1] = arrays[repeated]
    frames, segmenter = list(frames_of_arrays(arrays)), segmenter_with(fast=fast)
    whole = list(segmenter.results(frames))
    part = segmenter.results(frames, {frames[at].name for at in wanted})
    for at, result in zip(sorted(wanted), part, strict=True):
        np.testing.assert_array_equal(result.logits, whole[at].logits)


def test_live_frames_wait_only_for_the_next():
    arrays, arrived = red_square(8), []
    arrays[3:6] = arrays[2]

    def camera():
        for array in arrays:
            arrived.append(array)
            yield array

    results = segmenter_with(per_frame=True).results(frames_of_arrays(camera()), live=True)
    assert [len(arrived) for _ in results] == [2, 3, 4, 4, 5, 6, 8, 8]  # repeats do not wait


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, (96, 160)),
        ({"fast": True}, (96, 160)),
        ({"fast": True, "size": (192, 128)}, (128, 192)),
    ],
)
def test_the_size_keeps_the_frames_shape(options, size):
    (result,) = segmenter_with(**options).results(frames_of_arrays(red_square(1)))
    assert result.logits.shape == size


def test_fast_shrinks_a_larger_size():
    assert uvos_jax.load("motion", fast=True)._sizes.size == (256, 448)


@pytest.mark.parametrize(
    "options", [{"size": (0, 64)}, {"size": 256}, {"size": (64, 9000)}, {"flow": "pwc"}]
)
def test_wrong_settings_are_refused_before_any_weights_are_read(options):
    with pytest.raises(uvos_jax.InputError, match=next(iter(options))):
        uvos_jax.load("no/such/weights", **options)
