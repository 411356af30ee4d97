"""The motion-guided network: mostly DUTS stills at first, then mostly DAVIS 2016 frames.

    uvos train --config motion    # or: python train.py --config configs/motion.py

It is sized for an accelerator, and has not been run at full length.
"""

from ml_collections import ConfigDict

from uvos_jax.models import MotionGuidedNet
from uvos_jax.training import Stage, default_config


def get_config() -> ConfigDict:
    config = default_config(MotionGuidedNet)
    config.stages = (
        Stage(steps=5700, stills=11 / 16),
        Stage(steps=1400, stills=4 / 16, rate=0.2),
    )
    config.paper_row = "motion"
    return config
