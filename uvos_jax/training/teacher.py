"""Distillation: trained weights whose view of each augmented sample is a second target."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.nn.resize import resize
from uvos_jax.training.input.augmentation import Augmented
from uvos_jax.weights import Model, read_model


def read_teacher(config: ConfigDict) -> Model | None:
    return read_model(config.teacher, config) if config.teacher else None


def soft_targets(teacher: Model, samples: Augmented, dtype: DTypeLike) -> Float[Array, "B H W"]:
    """The teacher's probabilities. It sees the samples at the size that it was trained at."""
    network, variables, preprocessing = teacher
    size = samples.truth.shape[1:]
    depth = samples.depth if network.uses_depth else None
    pictures = network_inputs(preprocessing, samples.frame, samples.flow, depth, dtype)
    logits = network.apply(variables, *(resize(p, preprocessing.size_for(*size)) for p in pictures))
    return jax.nn.sigmoid(resize(jnp.expand_dims(logits, -1), size)[..., 0])  # type: ignore[arg-type]
