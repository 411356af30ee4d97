"""Window attention and its gradient in NumPy float64, for the tests and the hardware check."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from uvos_jax.ops import window_attention


def draw(shape: tuple[int, ...], dtype: str = "float32") -> list[jax.Array]:
    """A guide, values and a cotangent, for (batch, height, width, guide channels, channels)."""
    (*pixels, depth, channels), rng = shape, np.random.default_rng(0)
    arrays = (rng.standard_normal((*pixels, n), np.float32) for n in (depth, channels, channels))
    return [jax.numpy.asarray(array, dtype) for array in arrays]


def with_gradient(size: int, implementation: str) -> Callable[..., tuple[jax.Array, ...]]:
    """What `exact_window_attention` computes, by one of our implementations."""

    def run(guide: jax.Array, values: jax.Array, cotangent: jax.Array) -> tuple[jax.Array, ...]:
        result, pull = jax.vjp(
            lambda g, v: window_attention(g, v, size, implementation), guide, values
        )
        return result, *pull(cotangent)

    return jax.jit(run)


def exact_window_attention(
    guide: Any, values: Any, cotangent: Any, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The result, and the gradients of sum(result * cotangent) for the guide and the values."""
    guide, values, cotangent = (np.asarray(x, np.float64) for x in (guide, values, cotangent))
    (_, height, width, depth), radius = guide.shape, size // 2
    margins = (0, 0), (radius, radius), (radius, radius), (0, 0)
    keys, items = np.pad(guide, margins), np.pad(values, margins)
    views = [np.s_[:, i : i + height, j : j + width] for i in range(size) for j in range(size)]

    logits = np.stack([(guide * keys[view]).sum(-1, keepdims=True) for view in views]) / depth**0.5
    weights = np.exp(logits - logits.max(0))
    weights /= weights.sum(0)
    result = np.sum([w * items[view] for w, view in zip(weights, views, strict=True)], axis=0)

    d_keys, d_items, centre = np.zeros_like(keys), np.zeros_like(items), views[len(views) // 2]
    for weight, view in zip(weights, views, strict=True):
        d_logit = weight * (cotangent * (items[view] - result)).sum(-1, keepdims=True) / depth**0.5
        d_items[view] += weight * cotangent
        d_keys[view] += d_logit * guide
        d_keys[centre] += d_logit * keys[view]
    return result, d_keys[centre], d_items[centre]


def relative_error(actual: Any, exact: np.ndarray) -> float:
    """The largest error, over the largest exact value or 1."""
    return float(np.abs(np.asarray(actual, np.float64) - exact).max() / max(np.abs(exact).max(), 1))


# Rounding a result to bfloat16 alone costs up to 2^-9, and the gradients round more than once.
TOLERANCES = {"float32": 1e-5, "bfloat16": 2e-2}
