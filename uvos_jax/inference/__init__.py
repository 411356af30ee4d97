"""Running trained weights on footage and on data sets."""

from uvos_jax.inference.api import evaluate, load, segment, segment_objects
from uvos_jax.inference.segmentation import Segmentation
from uvos_jax.inference.segmenter import Segmenter

__all__ = ["Segmentation", "Segmenter", "evaluate", "load", "segment", "segment_objects"]
