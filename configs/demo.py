"""A small motion-guided network on generated clips. It needs no downloads.

    uvos train --config demo

`make demo` runs it, scores it and draws an overlay.
"""

from ml_collections import ConfigDict

from uvos_jax.models import MotionGuidedNet
from uvos_jax.training import Stage, default_config


def get_config() -> ConfigDict:
    config = default_config(MotionGuidedNet)
    config.model.update(width=0.25, max_repeats=1, cascade=1)
    config.pretrained = False
    config.datasets = ("generated",)
    config.validation = ("generated",)
    config.size = (96, 160)
    config.batch_size = 8
    config.stages = (Stage(steps=300),)
    config.optimizer.rates.update(backbone=8e-3, blocks=8e-3, head=8e-3)
    config.augmentation.blank_frame_flow = 0.0  # nothing but motion marks the object here
    return config
