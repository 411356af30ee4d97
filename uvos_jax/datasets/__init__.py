"""Data sets as lists of clips."""

from uvos_jax.datasets.catalog import LAYOUTS, Dataset, Layout, open_dataset
from uvos_jax.datasets.clip import Clip, clip_from_folders

__all__ = ["LAYOUTS", "Clip", "Dataset", "Layout", "clip_from_folders", "open_dataset"]
