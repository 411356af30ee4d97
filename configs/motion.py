"""The motion-guided network: mostly DUTS stills at first, then mostly DAVIS 2016 frames.

    uvos train --config motion         # or: python train.py --config configs/motion.py
    uvos train --config motion:more    # goes on from the included weights, with composed clips

The first is sized for an accelerator, and has not been run at full length. The second takes an
hour on one CPU core, and is the last stage of the included `motion`: see their model card.
"""

from ml_collections import ConfigDict

from uvos_jax import InputError
from uvos_jax.models import MotionGuidedNet
from uvos_jax.training import Stage, default_config


def get_config(row: str = "") -> ConfigDict:
    if row not in ("", "more"):
        raise InputError(f"there is no row {row!r}; the only one is more")
    config = default_config(MotionGuidedNet)
    config.paper_row = "motion"
    if not row:
        config.stages = (
            Stage(steps=5700, stills=11 / 16),
            Stage(steps=1400, stills=4 / 16, rate=0.2),
        )
        return config

    config.start_from, config.pretrained = "motion", False
    config.model.update(frozen_stages=2, frozen_norms=True)
    config.size, config.batch_size, config.accumulate = (256, 448), 8, 4
    config.stages = (Stage(steps=1600, stills=0.28, composed=0.44, warmup=0.03),)
    config.clutter = 0.5
    config.augmentation.update(frame_zoom=(0.8, 1.9), still_zoom=(0.5, 1.5), paste=0.5)
    config.augmentation.update(blank_frame_flow=0.05, blank_still_flow=0.2)
    config.edge_weight = 5.0
    config.optimizer.rates.update(backbone=1e-4, blocks=3e-4, head=3e-4)
    config.save_every = 200
    return config
