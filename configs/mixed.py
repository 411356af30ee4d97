"""The mixed transformer, from DINOv2-S: mostly DUTS stills at first, then mostly DAVIS 2016 frames.

python train.py --config configs/mixed.py
python train.py --config configs/mixed.py:light      # no depth, and a backbone changed in low rank
"""

from ml_collections import ConfigDict

from uvos_jax.models import MixedTransformer
from uvos_jax.training import Stage, default_config

ROWS = {"": {"depth": True}, "light": {"depth": False, "low_rank": 32}}


def get_config(row: str = "") -> ConfigDict:
    config = default_config(MixedTransformer)
    config.model.update(ROWS[row])
    config.batch_size = 8
    config.stages = (
        Stage(steps=2400, stills=5 / 8),
        Stage(steps=600, stills=2 / 8, rate=0.2),
    )
    config.optimizer.rates.update(backbone=1.5e-5, blocks=3e-4, head=4e-3)
    config.paper_row = "mixed"
    return config
