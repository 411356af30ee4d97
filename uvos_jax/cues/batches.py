"""How networks are run on this machine: in what type, and how many pictures at a time."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from uvos_jax.errors import InputError

PRECISIONS = ("float32", "bfloat16")


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def compute_type(precision: str | None = None) -> np.dtype:
    """By default bfloat16 on an accelerator, and float32 on a CPU, where bfloat16 is slower."""
    if precision not in (None, *PRECISIONS):
        raise InputError(f"unknown precision {precision!r}; choose from {', '.join(PRECISIONS)}")
    return jnp.dtype(precision or ("bfloat16" if on_accelerator() else "float32"))


def default_batch_size() -> int:
    """Batches buy nothing on a CPU, where one picture's maps just fit in the cache."""
    return 16 if on_accelerator() else 1


def stack_padded(arrays: Sequence[np.ndarray], size: int) -> np.ndarray:
    """Stack, repeating the last up to `size`, so that a short batch compiles nothing new."""
    return np.stack([*arrays, *[arrays[-1]] * (size - len(arrays))])
