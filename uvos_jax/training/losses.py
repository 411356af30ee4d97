"""The transformer paper's equation 17. The motion paper uses its first term alone."""

import jax
import optax
from jaxtyping import Array, Float


def cross_entropy(logits: Float[Array, "B H W"], truth: Float[Array, "B H W"]) -> Float[Array, ""]:
    return optax.sigmoid_binary_cross_entropy(logits, truth).mean()


def iou_loss(logits: Float[Array, "B H W"], truth: Float[Array, "B H W"]) -> Float[Array, ""]:
    """One less each picture's soft IoU. One pixel of smoothing lets an empty mask score zero."""
    probability = jax.nn.sigmoid(logits)
    overlap = (probability * truth).sum((1, 2))
    union = (probability + truth).sum((1, 2)) - overlap
    return (1 - (overlap + 1) / (union + 1)).mean()
