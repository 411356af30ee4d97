"""The included weights, adapted to your own frames/ and masks/. A fifth is held out and scored.

uvos train --config finetune --data my_clips/          # adapts `motion`
uvos train --config finetune:mixed --data my_clips/    # adapts `mixed`

With 20 masks it takes a few minutes on a CPU. docs/training.md has the times and the gains.
"""

from ml_collections import ConfigDict

from uvos_jax import InputError
from uvos_jax.models import MotionGuidedNet
from uvos_jax.training import Stage, default_config, load_config

ROWS = ("motion", "mixed")


def get_config(weights: str = "motion") -> ConfigDict:
    if weights == "motion":
        config = default_config(MotionGuidedNet)
        config.size = (320, 576)
        config.model.update(frozen_stages=2, frozen_norms=True)
        config.optimizer.rates.update(backbone=5e-5, blocks=2e-4, head=2e-4)
    elif weights == "mixed":
        config = load_config("mixed")
        config.views, config.view_uses = (2000, 2000, 1), 5
        config.optimizer.rates.update(blocks=1.5e-4, head=1e-3)
    else:
        raise InputError(f"finetune adapts {' or '.join(ROWS)}, not {weights!r}")
    config.start_from, config.pretrained = weights, False
    config.paper_row = None

    config.datasets, config.validation = ("folders:fit",), ("folders:holdout",)
    config.validate_start = True

    config.batch_size = 4
    config.stages = (Stage(epochs=50, step_range=(100, 2000), stills=None, warmup=0.1),)
    config.save_every = 50
    config.edge_weight = 5.0
    # A pasted object would be the user's own subject, labelled background.
    config.augmentation.update(paste=0.0, frame_zoom=(0.8, 1.5))
    return config
