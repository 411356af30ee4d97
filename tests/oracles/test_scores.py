"""Our metrics against vos-benchmark and PySODMetrics."""

import numpy as np
import py_sod_metrics
import pytest
from hypothesis import given
from hypothesis import strategies as st
from vos_benchmark.evaluator import Evaluator

from tests.test_metrics import mask_pairs
from uvos_jax.metrics import boundary_accuracy, region_similarity, saliency


@given(mask_pairs().filter(lambda masks: masks[1].any()))
def test_j_and_f_match_vos_benchmark(masks):
    oracle = Evaluator()
    oracle.feed_frame(*(mask.astype(np.uint8) for mask in masks))
    j, f = (scores[1] / 100 for scores in oracle.conclude())
    assert (region_similarity(*masks), boundary_accuracy(*masks)) == pytest.approx((j, f))


@pytest.mark.filterwarnings("ignore")
@given(mask_pairs(), st.integers(1, 120), st.integers(0, 2**16))
def test_saliency_matches_pysodmetrics(masks, noise, seed):
    grey = masks[0] * 130 + np.random.default_rng(seed).integers(0, noise, masks[0].shape)
    grey, truth = grey.astype(np.uint8), masks[1]
    s, f, mae = py_sod_metrics.Smeasure(), py_sod_metrics.Fmeasure(), py_sod_metrics.MAE()
    for oracle in s, f, mae:
        oracle.step(grey, truth * np.uint8(255))
    ours = saliency(grey, truth)
    assert ours.mae == pytest.approx(mae.maes[0], abs=1e-6)
    np.testing.assert_allclose(ours.f_curve, f.changeable_fms[0][::-1], rtol=0, atol=1e-6)
    if np.isfinite(s.sms[0]):  # the oracle has no answer when a quadrant is empty
        assert ours.s == pytest.approx(s.sms[0], abs=1e-6)
