"""3x3 convolution by Winograd's F(4 x 4, 3 x 3), with a quarter of the multiplications.

Lavin and Gray 2016. It is for CPUs, and for float32 or better: it loses about one digit.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

TILE = 4  # outputs along a side, from TILE + 2 inputs
_POINTS = 0, 1, -1, 2, -0.5  # and infinity. These round less than the usual 2 and -2.


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_INPUT = np.linalg.inv(_evaluation(TILE + 2)).T.round(15)
_KERNEL, _OUTPUT = _evaluation(3), _evaluation(TILE).T


def _transform(matrix: np.ndarray, x: Array, axis: int, new_axis: int) -> Array:
    """`matrix` times one axis, as elementwise sums, which XLA fuses."""
    parts = jnp.unstack(x, axis=axis)
    rows = ([c * p for c, p in zip(row, parts, strict=True) if c] for row in matrix.tolist())
    return jnp.stack([sum(rest, first) for first, *rest in rows], new_axis)


def _transform_tiles(x: Array, axis: int) -> Array:
    """Cut an axis into tiles, each with the start of the next. Their transform is a new axis 0."""
    x = x.reshape(*x.shape[:axis], -1, TILE, *x.shape[axis + 1 :])
    at = (slice(None),) * axis
    tiles = jnp.concatenate([x[*at, :-1], x[*at, 1:, :2]], axis + 1)
    return _transform(_INPUT, tiles, axis + 1, 0)


@jax.jit
def winograd(
    x: Float[Array, "B H W C"], kernel: Float[Array, "3 3 C O"]
) -> Float[Array, "B H W O"]:
    batch, height, width, channels = x.shape
    x = jnp.pad(x, [(0, 0), *((1, TILE - 1 + -side % TILE) for side in (height, width)), (0, 0)])
    x = _transform_tiles(_transform_tiles(x, 1), 3)  # [column, row, B, down, across, C]
    kernel = _transform(_KERNEL, _transform(_KERNEL, kernel, 0, 1), 0, 0)
    y = (x.reshape(*x.shape[:2], -1, channels) @ kernel).reshape(*x.shape[:-1], -1)
    y = _transform(_OUTPUT, _transform(_OUTPUT, y, 0, 4), 0, 2)
    return y.reshape(batch, TILE * y.shape[1], -1, y.shape[-1])[:, :height, :width]
