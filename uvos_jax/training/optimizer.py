"""AdamW or SGD, with a learning rate for each group of parameters."""

from typing import Any

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict, path_aware_map, unflatten_dict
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
        if self.settings.clip:
            clip = optax.clip_by_global_norm(self.settings.clip)
            gradients, _ = clip.update(gradients, optax.EmptyState())
        if self.settings.name == "adamw":
            state = optax.ScaleByAdamState(done, moments["first"], moments["second"])
            direction, state = optax.scale_by_adam().update(gradients, state)
            direction, moments = (
                self._decayed(direction, params),
                {"first": state.mu, "second": state.nu},
            )
        else:
            direction = optax.tree.add_scale(
                self._decayed(gradients, params), 0.9, moments["first"]
            )
            moments = {"first": direction}

        def change(path: tuple[Any, ...], leaf: jax.Array) -> jax.Array:
            return (
                -factor * self.settings.rates[self.network.parameter_group("/".join(path))] * leaf
            )

        return optax.apply_updates(params, path_aware_map(change, direction)), moments

    def _decayed(self, direction: Tree, params: Tree) -> Tree:
        """Only kernels decay, unless frozen: norms, gates, biases and embeddings do not."""
        paths = flatten_dict(params, sep="/")
        decaying = {path for path in paths if path.endswith("kernel")} - frozen_kernels(paths)
        kernels = unflatten_dict({path: path in decaying for path in paths}, sep="/")
        decay = self.settings.weight_decay
        return jax.tree.map(lambda d, p, on: d + decay * p if on else d, direction, params, kernels)
