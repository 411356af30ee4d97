"""The config of a stored run that has moments for its frozen kernels."""

from uvos_jax.models import MixedTransformer
from uvos_jax.training import Stage, default_config


def get_config():
    config = default_config(MixedTransformer)
    config.model.update(width=8, heads=2, layers=1, position_grid=(3, 3), refine_edges=False)
    config.model.update(low_rank=2, depth=False)
    config.update(pretrained=False, size=(32, 64), batch_size=4, stages=(Stage(steps=3),))
    config.update(save_every=2, validation=None, precision="float32", datasets=("davis16",))
    return config
