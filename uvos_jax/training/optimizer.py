"""AdamW or SGD through Optax, with a learning rate for each group of parameters."""

from typing import Any

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict, path_aware_map, unflatten_dict
from ml_collections import ConfigDict

from uvos_jax.errors import InputError
from uvos_jax.models import Network

Tree = dict[str, Any]

# Checkpoints hold moments under these names, and so do not depend on Optax's types.
_MOMENTS = {"adamw": {"first": "mu", "second": "nu"}, "sgd": {"first": "trace"}}


class Optimizer:
    """It is given only the parameters that `learned` leaves."""

    def __init__(self, settings: ConfigDict, network: Network) -> None:
        if settings.name not in _MOMENTS:
            raise InputError(f"unknown optimizer {settings.name!r}; choose adamw or sgd")
        self.settings, self.network, self._fields = settings, network, _MOMENTS[settings.name]

    def learned(self, params: Tree) -> Tree:
        """All but the network's frozen parameters."""
        flat = flatten_dict(params, sep="/")
        frozen = self.network.frozen(flat)
        return unflatten_dict({k: v for k, v in flat.items() if k not in frozen}, sep="/")

    def initial_moments(self, params: Tree) -> Tree:
        zeros = jax.tree.map(lambda p: np.broadcast_to(np.zeros((), p.dtype), p.shape), params)
        return dict.fromkeys(self._fields, zeros)

    def update(
        self, params: Tree, gradients: Tree, moments: Tree, done: jax.Array, factor: jax.Array
    ) -> tuple[Tree, Tree]:
        """The new parameters and moments, after `done` steps, with the rates times `factor`."""
        transform = self._transform(params)
        stored = {field: moments[name] for name, field in self._fields.items()}
        stored |= {"count": done} if "mu" in stored else {}
        state = optax.tree.set(transform.init(params), **stored)
        directions, state = transform.update(gradients, state, params)
        rates = {group: -factor * rate for group, rate in self.settings.rates.items()}
        steps = path_aware_map(
            lambda path, x: rates[self.network.parameter_group("/".join(map(str, path)))] * x,
            directions,
        )
        moments = {name: optax.tree.get(state, field) for name, field in self._fields.items()}
        return optax.apply_updates(params, steps), moments  # type: ignore[return-value]

    def _transform(self, params: Tree) -> optax.GradientTransformation:
        settings = self.settings
        clip = optax.clip_by_global_norm(settings.clip) if settings.clip else optax.identity()
        # Only kernels decay: norms, gates, biases and embeddings do not.
        kernels = path_aware_map(lambda path, _: str(path[-1]).endswith("kernel"), params)
        decay = optax.add_decayed_weights(settings.weight_decay, kernels)
        if settings.name == "sgd":
            return optax.chain(clip, decay, optax.trace(0.9))
        return optax.chain(clip, optax.scale_by_adam(*settings.betas), decay)


def overlaid(tree: Tree, part: Tree) -> Tree:
    """`tree`, with the leaves that `part` has in place of its own."""
    return unflatten_dict(flatten_dict(tree) | flatten_dict(part))
