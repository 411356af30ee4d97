"""The transformer paper's equation 17. The motion paper uses its first term alone."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

Maps = Float[Array, "B H W"]


def cross_entropy(logits: Maps, truth: Maps, weights: ArrayLike = 1.0) -> Float[Array, ""]:
    return (weights * optax.sigmoid_binary_cross_entropy(logits, truth)).mean()


def iou_loss(logits: Maps, truth: Maps, weights: ArrayLike = 1.0) -> Float[Array, ""]:
    """One less each picture's soft IoU. One pixel of smoothing lets an empty mask score zero."""
    probability = jax.nn.sigmoid(logits)
    overlap = (weights * probability * truth).sum((1, 2))
    union = (weights * (probability + truth)).sum((1, 2)) - overlap
    return (1 - (overlap + 1) / (union + 1)).mean()


def edge_weights(truth: Maps, strength: float, radius: int) -> Maps:
    """Weights of mean 1 that favour pixels unlike their surroundings: thin parts most, then edges.

    The rule is that of Wei et al. 2020.
    """

    def averaging(length: int) -> np.ndarray:
        near = np.abs(np.arange(length) - np.arange(length)[:, None]) <= radius
        return (near / near.sum(1, keepdims=True)).astype(np.float32)

    surroundings = jnp.einsum("byx,iy,jx->bij", truth, *map(averaging, truth.shape[1:]))
    weights = 1 + strength * jnp.abs(truth - surroundings)
    return weights / weights.mean((1, 2), keepdims=True)
