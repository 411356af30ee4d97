"""Resampling that agrees with PyTorch's `interpolate`, which pretrained weights expect."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from uvos_jax.ops.shifts import doubled


def _interpolation_matrix(old: int, new: int, cubic: bool, align_corners: bool) -> np.ndarray:
    steps = np.arange(new)
    centres = (
        steps * (old - 1) / max(new - 1, 1) if align_corners else (steps + 0.5) * old / new - 0.5
    )
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gap = np.abs(taps - centres[:, None])
    if cubic:  # Keys' kernel with a = -0.75; jax.image.resize has -0.5
        near, far = (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (((gap - 5) * gap + 8) * gap - 4)
        weights = np.where(gap <= 1, near, far)
    else:
        weights = np.maximum(1 - gap, 0)
    matrix = np.zeros((new, old))
    np.add.at(matrix, (steps[:, None], np.clip(taps, 0, old - 1).astype(int)), weights)
    return matrix


def resize(
    x: Float[Array, "B H W C"],
    size: Sequence[int],
    *,
    cubic: bool = False,
    align_corners: bool = False,
) -> Float[Array, "B h w C"]:
    """Bilinear or bicubic resampling to (height, width), without antialiasing."""
    for axis, new in enumerate(size, 1):
        old = x.shape[axis]
        if new == 2 * old and not cubic and not align_corners:
            x = doubled(x, axis)
        elif new != old:
            matrix = jnp.asarray(_interpolation_matrix(old, new, cubic, align_corners), x.dtype)
            x = jnp.moveaxis(jnp.tensordot(x, matrix, (axis, 1), precision="highest"), -1, axis)
    return x
