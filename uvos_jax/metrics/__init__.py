"""Scores of one prediction against its truth, on NumPy arrays."""

from uvos_jax.metrics.davis import boundary_accuracy, decay, j_and_f, recall, region_similarity
from uvos_jax.metrics.saliency import Saliency, saliency

__all__ = [
    "Saliency",
    "boundary_accuracy",
    "decay",
    "j_and_f",
    "recall",
    "region_similarity",
    "saliency",
]
