"""How networks are run on this machine: in what type, and how many pictures at a time."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from uvos_jax.errors import InputError
from uvos_jax.ops import cuda

PRECISIONS = ("float32", "bfloat16")


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def compute_type(precision: str | None = None) -> np.dtype:
    """By default bfloat16 on an accelerator, but not on GPUs before Ampere, which emulate it."""
    if precision not in (None, *PRECISIONS):
        raise InputError(f"unknown precision {precision!r}; choose from {', '.join(PRECISIONS)}")
    is_native = on_accelerator() and not 0 < cuda.compute_capability() < 8
    return jnp.dtype(precision or ("bfloat16" if is_native else "float32"))


def default_batch_size() -> int:
    """Batches buy nothing on a CPU, where one picture's maps just fit in the cache."""
    return 16 if on_accelerator() else 1


def stack_padded(arrays: Sequence[np.ndarray], size: int) -> np.ndarray:
    """Stack, repeating the last up to `size`, so that a short batch compiles nothing new."""
    return np.stack([*arrays, *[arrays[-1]] * (size - len(arrays))])
