"""Steadying masks across frames."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uvos_jax
from tests.helpers import load, save, tiny_model
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.inference import Segmenter
from uvos_jax.inference.links import link
from uvos_jax.inference.record import Record
from uvos_jax.inference.steadying import MAX_LOGIT, RADIUS, steady
from uvos_jax.settings import Settings

TEXTURE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
DISC = np.where(np.hypot(*np.mgrid[-32:32, -48:48]) < 9, 5, -5).astype(np.float32)


def panning(picture, step, count=7):
    return [np.roll(picture, np.multiply(step, t - count // 2), (1, 0)) for t in range(count)]


def steadied(logits, step=(0, 0), cuts=(), pictures=None):
    pictures = pictures or panning(TEXTURE, step, len(logits))
    flow = np.full((64, 96, 2), step, np.float32)
    links = [
        None if t in cuts else link(pictures[t], pictures[t + 1], flow)
        for t in range(len(logits) - 1)
    ]
    records = [
        Record(t, pictures[t], None, link=onward, logits=own, carried=own is None)
        for t, (own, onward) in enumerate(zip(logits, [*links, None], strict=True))
    ]
    results = list(steady(records))
    assert [record.frame for record in results] == list(range(len(logits)))
    return np.array([record.logits for record in results])


@settings(max_examples=20)
@given(st.integers(-3, 3), st.integers(-3, 3), st.integers(0, 6))
def test_an_object_lost_in_one_frame_comes_back_where_it_belongs(x, y, lost):
    truth = panning(DISC, (2 * x, 2 * y))
    np.testing.assert_allclose(steadied(truth, (2 * x, 2 * y)), truth, atol=1e-4)
    logits = [np.full_like(DISC, -5) if t == lost else frame for t, frame in enumerate(truth)]
    wrong = (steadied(logits, (2 * x, 2 * y)) > 0) != (np.array(truth) > 0)
    assert wrong.sum((1, 2)).max() < 0.2 * (DISC > 0).sum()


def test_one_very_confident_mistake_is_outvoted():
    logits = [np.full_like(DISC, level) for level in (-3, -3, 90, -3, -3)]
    np.testing.assert_allclose(steadied(logits)[2], (MAX_LOGIT - 12) / 5, atol=1e-4)


def test_flow_that_the_colours_contradict_is_not_followed():
    logits = panning(DISC, (8, 0))
    result = steadied(logits, pictures=panning(TEXTURE, (8, 0)))
    np.testing.assert_array_equal(result > 0, np.array(logits) > 0)


@settings(max_examples=20)
@given(st.integers(0, 11), st.sets(st.integers(0, 10), max_size=3))
def test_a_frame_reaches_its_neighbours_up_to_the_radius_or_a_cut(source, cuts):
    logits = [np.full_like(DISC, t == source) for t in range(12)]
    expected = [
        abs(t - source) <= RADIUS and cuts.isdisjoint(range(*sorted((t, source))))
        for t in range(12)
    ]
    assert steadied(logits, cuts=cuts).any((1, 2)).tolist() == expected


@pytest.mark.parametrize("per_frame", [False, True])
def test_sparse_truth_is_scored_on_the_maps_that_segment_gives(tmp_path, per_frame):
    for t, (frame, mask, _) in enumerate(generate_clip(0, 16, 48, 96)):
        save(tmp_path / f"frames/clip/{t}.png", frame)
        if t in (0, 11):
            save(tmp_path / f"masks/clip/{t}.png", mask)
    segmenter = Segmenter(tiny_model(depth=False), Settings(per_frame=per_frame))
    report = uvos_jax.evaluate(segmenter, "folders", tmp_path, soft_maps=tmp_path / "soft")
    assert report.protocol.endswith("each frame alone" if per_frame else "steadied")
    maps = list(uvos_jax.segment(segmenter, tmp_path / "frames/clip", soft=True))
    assert sorted(path.stem for path in (tmp_path / "soft/clip").iterdir()) == ["0", "11"]
    for t in 0, 11:
        np.testing.assert_allclose(load(tmp_path / f"soft/clip/{t}.png"), maps[t], atol=1)


def test_the_command_steadies_unless_told_not_to_and_stays_opaque(uvos, tmp_path):
    for t, (frame, _, _) in enumerate(generate_clip(100, 3, 270, 480)):
        save(tmp_path / f"three/{t}.png", frame)
    shutil.copytree(tmp_path / "three", tmp_path / "two", ignore=shutil.ignore_patterns("2.png"))

    def first_map(name, *options):
        output = tmp_path / "out"
        uvos("segment", tmp_path / name, "--mode", "soft", "-o", output, "--overwrite", *options)
        return load(output / "0.png")

    np.testing.assert_array_equal(
        first_map("two", "--per-frame"), first_map("three", "--per-frame")
    )
    steady_map = first_map("three")
    assert (steady_map != first_map("two")).any()
    assert (steady_map.min(), steady_map.max()) == (0, 255)
