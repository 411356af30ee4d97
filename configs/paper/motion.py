"""The motion paper's recipe (section 3.1), and the rows of its Tables 6 and 7.

    uvos train --config paper/motion
    uvos train --config paper/motion:k5x1 --config.flow=dis

The paper's flow is PWC-Net's, which enters as files. `--config.flow=dis` does without them.
Without YouTube-VOS and the other sets, add `--config.datasets=davis16 --config.validation=davis16`.
It is sized for an accelerator, and has not been run at full length.
"""

from typing import Any

from ml_collections import ConfigDict

from uvos_jax import InputError
from uvos_jax.models import MotionGuidedNet
from uvos_jax.nn import ProductGuidance, UNetFusion
from uvos_jax.training import Stage, default_config
from uvos_jax.training.input.augmentation import GEOMETRY_ONLY

ROWS: dict[str, dict[str, Any]] = {
    # Table 6. Its full model is k3x3.
    "baseline": {"guidance": ProductGuidance, "fusion": UNetFusion},
    "fusion": {"guidance": ProductGuidance},
    # Table 7.
    **{
        f"k{window}x{cascade}": {"window": window, "cascade": cascade}
        for window, cascade in [(3, 1), (3, 2), (3, 3), (3, 4), (5, 1), (7, 1), (9, 1)]
    },
}


def get_config(row: str = "k3x3") -> ConfigDict:
    if row not in ROWS:
        raise InputError(f"Tables 6 and 7 have no row {row!r}; choose from {', '.join(ROWS)}")
    config = default_config(MotionGuidedNet)
    config.model.update(gated=False, **ROWS[row])
    config.flow = "files"
    config.augmentation.update(GEOMETRY_ONLY)

    config.datasets = ("davis16",)
    config.stages = (
        Stage(
            epochs=25, warmup=0, decay=0.9, datasets=("youtubevos", "davis16"), max_examples=9000
        ),
        Stage(epochs=10, warmup=0, decay=0.9),
    )
    config.batch_size = 10
    config.iou_weight = 0.0
    config.optimizer.update(name="sgd", weight_decay=5e-4, clip=None)
    config.optimizer.rates.update(backbone=1e-4, blocks=1e-4, head=1e-3)
    config.save_every = 2000

    is_full = row == "k3x3"
    config.validation = ("davis16", "fbms", "visal") if is_full else ("davis16",)
    config.validation_flip = True
    config.validation_per_frame = True
    config.paper_row = "motion" if is_full else f"motion:{row}"
    return config
