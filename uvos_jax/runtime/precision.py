"""The one place that decides which arithmetic a network gets."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from uvos_jax.errors import InputError
from uvos_jax.runtime import devices

PRECISIONS = ("float32", "bfloat16")


class Precision(NamedTuple):
    dtype: np.dtype  # of maps and tokens
    bfloat16_products: bool = False  # float32 matrix products may round their factors

    @classmethod
    def choose(cls, name: str | None = None) -> Precision:
        """A named type is used for everything. None takes what is fastest on this machine."""
        if name not in (None, *PRECISIONS):
            raise InputError(f"unknown precision {name!r}; choose from {', '.join(PRECISIONS)}")
        if name:
            return cls(jnp.dtype(name))
        # GPUs before Ampere only emulate bfloat16.
        if devices.on_accelerator() and not 0 < devices.compute_capability() < 8:
            return cls(jnp.dtype("bfloat16"))
        return cls(jnp.dtype("float32"), devices.is_cpu_with_bfloat16())
