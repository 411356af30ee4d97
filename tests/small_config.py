"""A network of one's own that compiles in a moment, for tests of the loop around it."""

import flax.linen as nn
import jax.numpy as jnp

from uvos_jax.models import Network
from uvos_jax.nn.residual import ConvNorm
from uvos_jax.training import default_config


class Small(Network):
    width: int = 32

    @nn.compact
    def __call__(self, frame, flow, *, train=False):
        x = ConvNorm(self.width, stride=2)(jnp.concatenate([frame, flow], -1), train)
        return self.logits(nn.gelu(x), frame.shape[1:3])


def get_config():
    config = default_config(Small)
    config.optimizer.rates.head = 0.03
    return config
