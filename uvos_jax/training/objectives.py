"""A batch's loss, from samples or from cached views. Each returns the new batch statistics too."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from uvos_jax.inference.preprocessing import network_inputs, normalised
from uvos_jax.models import Network
from uvos_jax.models.mixed import MAP_STRIDE
from uvos_jax.models.network import Variables
from uvos_jax.training.config import preprocessing_of
from uvos_jax.training.input.augmentation import Augmentation, Sample, augment
from uvos_jax.training.input.encoded import COARSE_STRIDE, Encoded
from uvos_jax.training.input.taught import Taught
from uvos_jax.training.losses import Maps, cross_entropy, edge_weights, iou_loss
from uvos_jax.training.teacher import soft_targets
from uvos_jax.weights import Model

EDGE_RADIUS = 16  # pixels


def loss_of_samples(
    config: ConfigDict,
    network: Network,
    dtype: np.dtype,
    variables: Variables,
    samples: Sample,
    teacher: Model | None,
) -> tuple[jax.Array, Any]:
    settings = Augmentation(**config.augmentation)
    frame, flow, depth, truth = augmented = jax.vmap(lambda s: augment(settings, s))(samples)
    depth = depth if network.uses_depth else None
    inputs = network_inputs(preprocessing_of(config), frame, flow, depth, dtype)
    logits, updated = network.apply(variables, *inputs, train=True, mutable="batch_stats")
    loss = _mask_loss(config, logits, truth)
    if teacher:
        targets = soft_targets(teacher, augmented, dtype)
        loss += config.teacher_weight * cross_entropy(logits, targets)
    return loss, updated


def loss_of_views(
    config: ConfigDict, network: Network, dtype: np.dtype, variables: Variables, views: Encoded
) -> tuple[jax.Array, Any]:
    """The coarse head is judged on the whole picture, and the final logits on the crop."""
    apply: Any = functools.partial(network.apply, variables)
    features = [
        (tokens * scales[:, None]).astype(dtype)
        for tokens, scales in zip(views.tokens, views.scales, strict=True)
    ]
    maps = apply(features, tuple(config.size), method="decode")

    def crop(whole: jax.Array, corner: jax.Array) -> jax.Array:
        extent = [side // MAP_STRIDE for side in views.truth.shape[1:]]
        return jax.lax.dynamic_slice(whole, jnp.append(corner, 0), (*extent, whole.shape[-1]))

    pictures = normalised(preprocessing_of(config), [views.frame / 255, views.flow / 255], dtype)
    crops = jax.vmap(crop)(maps, views.corner)
    logits, updated = apply(crops, *pictures, train=True, mutable="batch_stats", method="segment")
    coarse = apply(maps, views.coarse_truth.shape[1:], method="coarse_logits")
    loss = _mask_loss(config, coarse, views.coarse_truth / 255, COARSE_STRIDE)
    return loss + _mask_loss(config, logits, views.truth / 255), updated


def loss_of_taught(
    config: ConfigDict, network: Network, dtype: np.dtype, variables: Variables, taught: Taught
) -> tuple[jax.Array, Any]:
    inputs = normalised(preprocessing_of(config), [taught.frame / 255, taught.flow / 255], dtype)
    logits, updated = network.apply(variables, *inputs, train=True, mutable="batch_stats")
    lesson = cross_entropy(logits, jax.nn.sigmoid(taught.teacher_logits))
    return _mask_loss(config, logits, taught.truth / 255) + config.teacher_weight * lesson, updated


def _mask_loss(config: ConfigDict, logits: Maps, truth: Maps, stride: int = 1) -> jax.Array:
    strength = config.edge_weight
    weights = edge_weights(truth, strength, EDGE_RADIUS // stride) if strength else 1.0
    overlap = iou_loss(logits, truth, weights)
    return cross_entropy(logits, truth, weights) + config.iou_weight * overlap
