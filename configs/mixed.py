"""The mixed transformer on a frozen DINOv2-S: the recipe of the included `mixed`.

    uvos train --config mixed          # or: python train.py --config configs/mixed.py
    uvos train --config mixed:whole    # fine-tunes all of DINOv2, on an accelerator
    uvos train --config mixed:light    # the same in low rank, and without depth

The first takes 84 minutes on two CPU cores and scores 87.5 J&F on DAVIS 2016 val; the weights'
model card has the method. The other two have not been run at full length.
"""

from ml_collections import ConfigDict

from uvos_jax import InputError
from uvos_jax.models import MixedTransformer
from uvos_jax.training import Stage, default_config

FINE_TUNES = {"whole": {"depth": True}, "light": {"depth": False, "low_rank": 32}}
ROWS = ("", *FINE_TUNES)


def get_config(row: str = "") -> ConfigDict:
    if row not in ROWS:
        raise InputError(f"there is no row {row!r}; choose from {', '.join(FINE_TUNES)}")
    config = default_config(MixedTransformer)
    config.paper_row = "mixed"
    if row:
        config.model.update(FINE_TUNES[row])
        config.batch_size = 8
        config.stages = (
            Stage(steps=2400, stills=5 / 8),
            Stage(steps=600, stills=2 / 8, rate=0.2),
        )
        config.optimizer.rates.update(backbone=1.5e-5, blocks=3e-4, head=4e-3)
        return config

    config.model.update(depth=False, frozen_layers=12, half_size_cues=True)
    config.model.update(hints=True, coarse_head=True)
    config.views = (2100, 5000, 2000)
    config.batch_size = 4
    config.stages = (Stage(steps=7500, stills=0.4, composed=0.18, warmup=0.02),)
    config.edge_weight = 5.0
    config.optimizer.update(betas=(0.9, 0.98), weight_decay=0.05)
    config.optimizer.rates.update(blocks=5e-4, head=4e-3)
    return config
