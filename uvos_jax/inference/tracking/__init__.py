"""Tracking: our network says which objects matter, and SAM 2.1 outlines them and keeps hold."""

from uvos_jax.inference.tracking.sam import Sam
from uvos_jax.inference.tracking.stage import track_objects

__all__ = ["Sam", "track_objects"]
