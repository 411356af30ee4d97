"""Repeated frames, freezes and slow motion: which frames are judged, and against which."""

import weakref
from itertools import count, islice

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uvos_jax
from tests.helpers import load, save, tiny_model
from uvos_jax.cues.change import is_cut, is_unchanged, thumbnail
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.inference import Segmenter, cue_stages
from uvos_jax.inference.partners import ENOUGH_DISTANCE, LOOK_AHEAD, MAX_LINK, REACH, pair_up
from uvos_jax.inference.record import Record
from uvos_jax.media.footage import frames_of_arrays
from uvos_jax.media.pictures import read_frame
from uvos_jax.metrics import region_similarity

SHOT = [frame for frame, _, _ in generate_clip(0, 8, 96, 160)]
OTHER_SHOT = next(generate_clip(1, 1, 96, 160))[0]


def with_blob(x, radius=6):
    """A soft, bright spot on a still picture, at any fraction of a pixel."""
    rows, columns = np.mgrid[:96, :160]
    cover = (radius - np.hypot(columns - 40 - x, rows - 48)).clip(0, 1)[..., None]
    return (SHOT[0] * (1 - cover) + 255 * cover).astype(np.uint8)


def noisy(picture, level, rng):
    return (picture + rng.normal(0, level, picture.shape)).clip(0, 255).astype(np.uint8)


def paired(pictures):
    frames = frames_of_arrays(pictures)
    return pair_up(Record(frame, frame.pixels, thumbnail(frame.pixels)) for frame in frames)


def partners(pictures):
    """The index of each judged frame, to that of its partner."""
    jobs = list(paired(pictures))
    index = {id(job.picture): t for t, job in enumerate(jobs)}
    return {t: index.get(id(job.partner)) for t, job in enumerate(jobs) if not job.repeats}


@pytest.fixture(scope="module")
def tiny():
    return Segmenter(tiny_model(depth=False))


def soft_maps(segmenter, frames):
    return np.array(list(uvos_jax.segment(segmenter, frames, soft=True)))


@settings(max_examples=15)
@given(st.integers(0, 2**16), st.floats(0, 6), st.floats(0.92, 1.08))
def test_noise_and_flicker_are_no_change_but_a_small_moving_object_is(seed, level, exposure):
    rng = np.random.default_rng(seed)
    first, flickered, moved, panned, other = (
        thumbnail(noisy(picture, level, rng))
        for picture in (
            with_blob(0, 2),
            with_blob(0, 2) * exposure,
            with_blob(1, 2),
            np.roll(SHOT[0], 1, 1),
            OTHER_SHOT,
        )
    )
    assert is_unchanged(first, flickered) and not is_cut(first, flickered)
    for picture in moved, panned:
        assert not is_unchanged(first, picture) and not is_cut(first, picture)
    assert is_cut(first, other)


def test_ordinary_frames_point_to_the_next_within_their_shot():
    assert partners([]) == {}
    pictures = [*SHOT[:3], OTHER_SHOT, *SHOT[3:5]]
    assert partners(pictures) == {0: 1, 1: 2, 2: 1, 3: None, 4: 5, 5: 4}


@pytest.mark.parametrize("step", [0.1, 0.25, 3])
def test_a_partner_is_as_far_as_the_subject_is_slow(step):
    found = partners([with_blob(step * t) for t in range(30)])
    distances = [step * abs(partner - t) for t, partner in found.items()]
    assert len(found) >= 5 and ENOUGH_DISTANCE <= min(distances) <= max(distances) <= 3


@pytest.mark.parametrize("frozen", [2, LOOK_AHEAD, LOOK_AHEAD + 15])
def test_a_frozen_start_gets_the_motion_within_the_look_ahead(frozen):
    first = max(frozen - LOOK_AHEAD, 0)
    expected = {0: None} | {first: frozen, frozen: frozen + 1, frozen + 1: frozen}
    assert partners([SHOT[0]] * frozen + SHOT[1:3]) == expected


def test_blocks_that_a_codec_refreshes_do_not_make_a_stopped_subject_forgotten():
    stopped = [SHOT[1].copy() for _ in range(3 * REACH)]
    for t, picture in enumerate(stopped):
        picture[40:42, 20:22] += 14 * (t % 2)
    found = partners([SHOT[0], *stopped])
    assert [found[t] for t in range(1, len(stopped) + 1)] == [0] * len(stopped)


@pytest.mark.parametrize(("frozen", "most"), [(False, 4), (True, LOOK_AHEAD + 4)])
def test_frames_are_read_ahead_only_as_needed_and_are_let_go(frozen, most):
    taken = count()
    pictures = (SHOT[0] if frozen else np.roll(SHOT[0], 2 * t, 1) for t in taken)
    stream, given_out = paired(pictures), []
    for job in islice(stream, 100):
        given_out.append(weakref.ref(job.picture))
    assert next(taken) - 100 <= most
    assert sum(picture() is not None for picture in given_out) <= REACH + 1


@settings(max_examples=4)
@given(st.lists(st.integers(1, MAX_LINK), min_size=6, max_size=6))
def test_repeating_frames_changes_no_mask(tiny, times):
    expected = np.repeat(soft_maps(tiny, SHOT[:6]), times, 0)
    np.testing.assert_array_equal(soft_maps(tiny, np.repeat(SHOT[:6], times, 0)), expected)


def test_a_freeze_keeps_its_mask_and_is_read_lazily(tiny):
    rng, taken = np.random.default_rng(0), count()
    frames = (SHOT[t] if t < 3 else noisy(SHOT[2], 2, rng) for t in taken)
    length = 2 * LOOK_AHEAD
    maps = list(islice(uvos_jax.segment(tiny, frames, soft=True), length))
    expected = np.repeat(soft_maps(tiny, SHOT[:3]), [1, 1, length - 2], 0)
    np.testing.assert_array_equal(maps, expected)
    assert next(taken) < length + 2 * LOOK_AHEAD


def test_steadying_follows_the_flow_to_the_next_frame_whatever_the_partner(monkeypatch):
    class Labelled:
        """Flow that says which pictures it is between."""

        key, batch_size, threads = "labelled", 3, 1

        def __call__(self, pairs):
            assert 0 < len(pairs) <= self.batch_size
            asked.extend(pairs)
            return [np.full((32, 64, 2), cv2.norm(a, b), np.float32) for a, b in pairs]

    def link(picture, following, flow):
        right.append(flow[0, 0, 0] == np.float32(cv2.norm(picture, following)))

    asked, right = [], []
    monkeypatch.setattr(cue_stages, "link", link)
    slow = [with_blob(0.5 * t) for t in range(9)]
    soft_maps(Segmenter(tiny_model(depth=False), flow=Labelled()), slow)
    assert len(asked) > len(slow) and right == [True] * 8


def test_sparse_truth_among_repeats_is_scored_on_the_maps_that_segment_gives(tiny, tmp_path):
    frames = np.repeat(SHOT, [1, 1, 3, 1, 20, 1, 5, 2], 0)
    for t, frame in enumerate(frames):
        save(tmp_path / f"frames/clip/{t}.png", frame)
    for t in 18, 33:
        save(tmp_path / f"masks/clip/{t}.png", np.eye(96, 160, dtype=np.uint8) * 255)
    uvos_jax.evaluate(tiny, "folders", tmp_path, soft_maps=tmp_path / "soft")
    maps = soft_maps(tiny, frames)
    for t in 18, 33:
        np.testing.assert_allclose(load(tmp_path / f"soft/clip/{t}.png"), maps[t], atol=1)


@pytest.mark.parametrize(
    ("sequence", "indices", "level"),
    [
        ("scooter-black", np.repeat([16, 17, 18, 19], 3), 0),
        ("soapbox", [16, 17, 18, 19] + [20] * 12, 2),
        ("soapbox", [19] * 12 + [20, 21], 2),
    ],
)
def test_the_included_weights_hold_a_real_subject(real, sequence, indices, level):
    root, rng = real("DAVIS2016"), np.random.default_rng(0)
    frames = (read_frame(root / f"JPEGImages/480p/{sequence}/{t:05d}.jpg") for t in indices)
    masks = uvos_jax.segment(uvos_jax.load("motion"), (noisy(f, level, rng) for f in frames))
    for t, mask in zip(indices, masks, strict=True):
        truth = read_frame(root / f"Annotations/480p/{sequence}/{t:05d}.png").any(-1)
        assert region_similarity(mask, truth) > 0.7
