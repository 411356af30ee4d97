"""AdamW or SGD, with a learning rate for each group of parameters."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from uvos_jax.errors import InputError
from uvos_jax.models import Network
from uvos_jax.nn.linear import frozen_kernels

Tree = dict[str, Any]


class Optimizer:
    """Its state is a plain dict of moments, so that checkpoints do not depend on Optax's types."""

    def __init__(self, settings: ConfigDict, network: Network) -> None:
        if settings.name not in ("adamw", "sgd"):
            raise InputError(f"unknown optimizer {settings.name!r}; choose adamw or sgd")
        self.settings, self.network = settings, network

    def initial_moments(self, params: Tree) -> Tree:
        names = ("first", "second") if self.settings.name == "adamw" else ("first",)
        return {
            name: jax.tree.map(lambda p: np.broadcast_to(np.zeros((), p.dtype), p.shape), params)
            for name in names
        }

    def update(
        self, params: Tree, gradients: Tree, moments: Tree, done: jax.Array, factor: jax.Array
    ) -> tuple[Tree, Tree]:
        """The new parameters and moments, after `done` steps, with the rates times `factor`."""
        settings, flatten = self.settings, functools.partial(flatten_dict, sep="/")
        scale = 1 / jnp.maximum(norm(gradients) / settings.clip, 1) if settings.clip else 1.0
        params, gradients = flatten(params), flatten(gradients)
        moments = {name: flatten(tree) for name, tree in moments.items()}
        rates = {group: factor * rate for group, rate in settings.rates.items()}
        # Only kernels decay, unless frozen: norms, gates, biases and embeddings do not.
        decaying = {path for path in params if path.endswith("kernel")} - frozen_kernels(params)
        for path, gradient in gradients.items():
            own = {name: tree[path] for name, tree in moments.items()}
            decay = settings.weight_decay * (path in decaying)
            rate = rates[self.network.parameter_group(path)]
            params[path], own = _update(params[path], gradient, own, done, scale, rate, decay)
            for name, moment in own.items():
                moments[name][path] = moment
        unflatten = functools.partial(unflatten_dict, sep="/")
        return unflatten(params), {name: unflatten(tree) for name, tree in moments.items()}


def norm(tree: Any) -> jax.Array:
    return jnp.sqrt(jnp.stack([_sum_of_squares(leaf) for leaf in jax.tree.leaves(tree)]).sum())


# Under `jit` these are traced once for each shape, and not for each of hundreds of parameters.


@jax.jit
def _sum_of_squares(x: jax.Array) -> jax.Array:
    return jnp.square(x).sum()


@functools.partial(jax.jit, static_argnames="decay")
def _update(
    param: jax.Array,
    gradient: jax.Array,
    moments: Tree,
    done: jax.Array,
    scale: jax.Array,
    rate: jax.Array,
    decay: float,
) -> tuple[jax.Array, Tree]:
    """AdamW if there is a second moment, or else SGD."""
    if "second" not in moments:
        direction = scale * gradient + decay * param + 0.9 * moments["first"]
        return param - rate * direction, {"first": direction}
    before = optax.ScaleByAdamState(done, moments["first"], moments["second"])
    direction, after = optax.scale_by_adam().update(scale * gradient, before)
    return param - rate * (direction + decay * param), {"first": after.mu, "second": after.nu}
