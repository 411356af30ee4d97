"""The mixed transformer, from DINOv2-S, on DAVIS 2016 frames and DUTS stills in equal parts.

python train.py --config configs/mixed.py
"""

from ml_collections import ConfigDict

from uvos_jax.models import MixedTransformer
from uvos_jax.training import Stage, default_config


def get_config() -> ConfigDict:
    config = default_config(MixedTransformer)
    config.batch_size = 8
    config.stages = (Stage(steps=2000, stills=0.5),)
    config.optimizer.rates.update(backbone=1.5e-5, blocks=3e-4, head=4e-3)
    config.paper_row = "mixed"
    return config
