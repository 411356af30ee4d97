"""Running trained weights on footage and on data sets."""

from uvos_jax.inference.api import evaluate, load, segment
from uvos_jax.inference.segmenter import Segmenter

__all__ = ["Segmenter", "evaluate", "load", "segment"]
