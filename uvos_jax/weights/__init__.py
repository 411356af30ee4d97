"""Trained weights: their format, where they come from, and pretrained backbones."""

from uvos_jax.weights.description import Model, Preprocessing
from uvos_jax.weights.store import export_model, read_model

__all__ = ["Model", "Preprocessing", "export_model", "read_model"]
