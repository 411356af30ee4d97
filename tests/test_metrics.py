import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uvos_jax.metrics import boundary_accuracy, decay, j_and_f, recall, region_similarity, saliency
from uvos_jax.scoring import score_masks


@st.composite
def mask_pairs(draw):
    """Blobs and speckle, often at the edge, on pictures whose tolerance is 1 to 4 pixels."""
    shape = draw(st.integers(1, 120)), draw(st.integers(1, 400))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    cells, share = draw(st.sampled_from([2, 5, 40])), draw(st.sampled_from([0, 0.1, 0.5, 1]))
    field = cv2.resize(rng.random((cells, cells)), shape[::-1])
    return field + cv2.resize(rng.normal(0, 0.08, (4, 4)), shape[::-1]) < share, field < share


def plain_boundary_accuracy(prediction, truth):
    def boundary(mask):
        wide = np.pad(mask, (0, 1), "edge")
        return (mask != wide[:-1, 1:]) | (mask != wide[1:, :-1]) | (mask != wide[1:, 1:])

    found, true = boundary(prediction), boundary(truth)
    if not found.any() or not true.any():
        return float(found.any() == true.any())
    radius = int(np.ceil(0.008 * np.hypot(*truth.shape)))
    disc = (np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius).astype("u1")
    p, r = (cv2.dilate(b.astype("u1"), disc)[a].mean() for a, b in [(found, true), (true, found)])
    return 2 * p * r / (p + r) if p + r else 0.0


@given(mask_pairs())
def test_boundary_accuracy_is_its_definition(masks):
    assert boundary_accuracy(*masks) == pytest.approx(plain_boundary_accuracy(*masks), abs=1e-12)


@given(mask_pairs())
def test_j_and_f_are_symmetric_and_one_for_a_match(masks):
    for metric in region_similarity, boundary_accuracy:
        assert metric(*masks) == pytest.approx(metric(*masks[::-1]))
        assert metric(masks[0] * np.uint8(255), masks[0]) == 1


@pytest.mark.parametrize("shape", [(480, 854), (40, 8000)])
def test_j_and_f_together_hold_at_wide_tolerances(shape):
    rng = np.random.default_rng(0)
    masks = rng.random((2, *shape)) < 8e-4
    masks[:, ::7, 0] = masks[0, ::9, -1] = True
    expected = region_similarity(*masks), plain_boundary_accuracy(*masks)
    assert j_and_f(*masks) == pytest.approx(expected, abs=1e-12)


def test_region_similarity_leaves_void_out():
    prediction, truth = np.array([[1, 1, 1, 0]]), np.array([[0, 0, 1, 1]])
    assert region_similarity(prediction, truth) == 1 / 4
    assert region_similarity(prediction, truth, void=[[1, 0, 0, 0]]) == 1 / 3


def test_probabilities_and_other_sizes_are_refused():
    with pytest.raises(ValueError, match="threshold"):
        region_similarity(np.full((2, 2), 0.2), np.ones((2, 2)))
    with pytest.raises(ValueError, match="H, W"):
        boundary_accuracy(np.ones((2, 1)), np.ones((2, 2)))


def test_recall_and_decay():
    assert recall([0.5, 0.51, 0.9, 0.1]) == 0.5
    assert decay([1.0, 0.9, 0.8, 0.7, 0.6]) == pytest.approx(0.95 - 0.65)
    assert decay([0.7]) == 0


@given(mask_pairs(), st.integers(0, 2**16))
def test_f_curve_and_mae_are_their_definitions(masks, seed):
    noise = np.random.default_rng(seed).integers(20, 140, masks[0].shape)
    grey, truth = (masks[0] * 100 + noise).astype(np.uint8), masks[1]
    scaled = grey / 255
    if np.ptp(scaled):
        scaled = (scaled - scaled.min()) / np.ptp(scaled)
    scores = saliency(grey, truth)
    assert scores.mae == pytest.approx(np.abs(scaled - truth).mean())
    assert 0 <= scores.s <= 1
    for threshold in (0, 100, 255):
        chosen = (scaled * 255).astype(int) >= threshold
        hits = (chosen & truth).sum()
        p, r = hits / max(chosen.sum(), 1), hits / max(truth.sum(), 1)
        assert scores.f_curve[threshold] == pytest.approx(hits and 1.3 * p * r / (0.3 * p + r))


def test_s_measure():
    truth = np.zeros((20, 30), bool)
    truth[3:12, 5:14] = True
    assert saliency(truth * np.uint8(255), truth).s == pytest.approx(1)
    assert saliency(~truth * np.uint8(255), truth).s == 0
    ramp = (np.roll(truth, 2, 1) * 150 + np.arange(30) * 3).astype(np.uint8)
    assert saliency(ramp, truth).s == pytest.approx(0.6293605, abs=1e-6)  # from PySODMetrics


@pytest.mark.parametrize("method", ["ags", "andiff", "matnet"])
def test_published_masks_get_the_benchmarks_own_scores(real, method):
    published = real("published")
    report = score_masks(published / "masks" / method, "davis16", real("DAVIS2016"))
    per_frame = json.loads((published / f"per_frame/{method}.json").read_text())
    overall = json.loads((published / "global_val_2016.json").read_text())[method]
    for key in "jf":
        for name, frames in report.frames.items():
            expected = np.array(per_frame[name][key.upper()], float)
            np.testing.assert_allclose(frames[key], expected, rtol=0, atol=1e-3)
        for ours, theirs in {"": "mean", "_recall": "recall", "_decay": "decay"}.items():
            assert report.mean[key + ours] == pytest.approx(
                float(overall[key.upper() + theirs]), abs=1e-3
            )
