"""The transformer paper's recipe (section 4.1), and the rows of its Table 3.

    uvos train --config paper/mixed --config.raft_weights=raft_large.pth
    uvos train --config paper/mixed:DM --config.raft_weights=raft_large.pth

A row's letters switch on depth (D), mixed attention (M) and the local/non-local block (L).
Without YouTube-VOS and the other sets, add `--config.datasets=davis16 --config.validation=davis16`.
It is sized for an accelerator, and has not been run at full length.
"""

from ml_collections import ConfigDict

from uvos_jax import InputError
from uvos_jax.models import MixedTransformer
from uvos_jax.nn import LocalNonLocal
from uvos_jax.training import Stage, default_config
from uvos_jax.training.input.augmentation import GEOMETRY_ONLY

ROWS = ("none", "D", "M", "L", "DM", "DL", "ML", "DML")


def get_config(row: str = "DML") -> ConfigDict:
    if row not in ROWS:
        raise InputError(f"Table 3 has no row {row!r}; choose from {', '.join(ROWS)}")
    config = default_config(MixedTransformer)
    config.model.update(shared_projections=False, serial=True, channel_heads=1, refine_edges=False)
    config.model.update(depth="D" in row, mixing="M" in row)
    config.model.enhancement = LocalNonLocal if "L" in row else None
    config.flow = "raft"
    config.augmentation.update(GEOMETRY_ONLY)

    config.datasets = ("davis16", "fbms")
    config.stages = (
        Stage(epochs=15, warmup=2 / 15, datasets=("youtubevos", "davis16", "fbms")),
        Stage(epochs=25, warmup=2 / 25),
    )
    config.batch_size = 4
    config.optimizer.update(weight_decay=0.01, clip=None)
    config.optimizer.rates.update(backbone=1e-4, blocks=1e-4, head=1e-4)
    config.save_every = 5000

    is_full = row == "DML"
    config.validation = ("davis16", "fbms", "davsod", "visal") if is_full else ("davis16", "fbms")
    config.validation_per_frame = True
    config.paper_row = "mixed" if is_full else f"mixed:{row}"
    return config
