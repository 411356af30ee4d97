"""The config of the stored run, which was stopped after two of its three steps."""

from uvos_jax.models import MixedTransformer
from uvos_jax.training import Stage, default_config


def get_config():
    config = default_config(MixedTransformer)
    config.model.update(width=8, heads=2, layers=1, position_grid=(3, 3), refine_edges=False)
    config.update(pretrained=False, size=(32, 64), batch_size=4, stages=(Stage(steps=3),))
    config.update(average=0.9, keep_best=True, validate_every=2)
    return config
