"""One training step: augment, differentiate, update."""

from typing import Any, NamedTuple

import jax
import optax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from uvos_jax.cues.batches import compute_type
from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.models.network import Variables
from uvos_jax.training.config import network_of, preprocessing_of
from uvos_jax.training.input.augmentation import Augmentation, Sample, augment
from uvos_jax.training.losses import cross_entropy, iou_loss
from uvos_jax.training.optimizer import Optimizer, Tree
from uvos_jax.training.sharding import by_batch, replicated


class State(NamedTuple):
    variables: Variables
    moments: Tree


class TrainStep:
    """Call it with (state, batch, step) for (state, measures). The state passed in is used up."""

    def __init__(self, config: ConfigDict, schedule: optax.Schedule, mesh: Mesh) -> None:
        self.config, self.mesh = config, mesh
        self.network, self.dtype = network_of(config), compute_type(config.precision)
        self.optimizer = Optimizer(config.optimizer, self.network, schedule)
        whole, sliced = replicated(mesh), by_batch(mesh)
        self.jitted = jax.jit(
            self._step, in_shardings=(whole, sliced, whole), out_shardings=whole, donate_argnums=0
        )

    def __call__(
        self, state: State, batch: Sample, step: int
    ) -> tuple[State, dict[str, jax.Array]]:
        with jax.set_mesh(self.mesh):  # kernels find their shard through it
            return self.jitted(state, batch, step)

    def initial_state(self, variables: Variables) -> State:
        return State(variables, self.optimizer.initial_moments(variables["params"]))

    def gradients(self, variables: Variables, batch: Sample) -> tuple[jax.Array, Tree, Variables]:
        """The loss, its gradients, and the new batch statistics."""
        settings = Augmentation(**self.config.augmentation)
        frame, flow, depth, truth = jax.vmap(lambda sample: augment(settings, sample))(batch)
        inputs = network_inputs(preprocessing_of(self.config), frame, flow, depth, self.dtype)

        def loss_of(params: Tree) -> tuple[jax.Array, Any]:
            logits, statistics = self.network.apply(
                variables | {"params": params}, *inputs, train=True, mutable="batch_stats"
            )
            loss = cross_entropy(logits, truth) + self.config.iou_weight * iou_loss(logits, truth)
            return loss, statistics

        (loss, statistics), gradients = jax.value_and_grad(loss_of, has_aux=True)(
            variables["params"]
        )
        return loss, gradients, statistics

    def _step(
        self, state: State, batch: Sample, step: jax.Array
    ) -> tuple[State, dict[str, jax.Array]]:
        loss, gradients, statistics = self.gradients(state.variables, batch)
        params, moments = self.optimizer.update(
            state.variables["params"], gradients, state.moments, step
        )
        measures = {"loss": loss, "gradient_norm": optax.tree.norm(gradients)}
        return State(state.variables | statistics | {"params": params}, moments), measures
