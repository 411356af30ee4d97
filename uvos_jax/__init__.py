"""Unsupervised video object segmentation in JAX. Importing this loads nothing until it is used."""

import importlib
from typing import TYPE_CHECKING, Any

from uvos_jax.errors import InputError, Stopped

if TYPE_CHECKING:
    from uvos_jax.inference import Segmentation, evaluate, load, segment, segment_objects
    from uvos_jax.training import train

__version__ = "0.5.0"
__all__ = [
    "InputError",
    "Segmentation",
    "Stopped",
    "evaluate",
    "load",
    "segment",
    "segment_objects",
    "train",
]

_HOMES = dict.fromkeys(__all__, "inference") | {"train": "training"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
