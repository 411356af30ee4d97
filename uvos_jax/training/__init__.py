"""Training: configs, input, the step and the loop."""

from uvos_jax.training.config import default_config, load_config
from uvos_jax.training.loop import train
from uvos_jax.training.stages import Stage

__all__ = ["Stage", "default_config", "load_config", "train"]
