"""How many pictures a network is given at a time."""

from collections.abc import Sequence

import numpy as np

from uvos_jax.runtime.devices import on_accelerator


def default_batch_size() -> int:
    """Batches buy nothing on a CPU, where one picture's maps just fit in the cache."""
    return 16 if on_accelerator() else 1


def stack_padded(arrays: Sequence[np.ndarray], size: int) -> np.ndarray:
    """Stack, repeating the last up to `size`, so that a short batch compiles nothing new."""
    return np.stack([*arrays, *[arrays[-1]] * (size - len(arrays))])
