"""The protocols: predictions against a data set, and their reports."""

from uvos_jax.scoring.mask_folder import score_masks
from uvos_jax.scoring.protocol import Protocol
from uvos_jax.scoring.report import Report

__all__ = ["Protocol", "Report", "score_masks"]
