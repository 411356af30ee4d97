"""One training step: augment, differentiate, update."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from uvos_jax.cues.batches import compute_type
from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.models.network import Variables, variable_shapes
from uvos_jax.ops import cpu
from uvos_jax.ops.mesh import along
from uvos_jax.training.config import network_of, preprocessing_of
from uvos_jax.training.input.augmentation import Augmentation, Sample, augment
from uvos_jax.training.losses import cross_entropy, iou_loss
from uvos_jax.training.optimizer import Optimizer, Tree, norm
from uvos_jax.training.sharding import distribute, state_shardings
from uvos_jax.training.teacher import soft_targets
from uvos_jax.weights import Model

Measures = dict[str, jax.Array]


class State(NamedTuple):
    variables: Variables
    moments: Tree
    average: Variables | None = None

    @property
    def weights(self) -> Variables:
        """What is validated and loaded."""
        return self.average or self.variables


class TrainStep:
    """Batches have the axes [accumulation, sample, ...], and are cut along the second."""

    def __init__(self, config: ConfigDict, mesh: Mesh, teacher: Model | None = None) -> None:
        self.config, self.mesh, self.teacher = config, mesh, teacher
        self.network, self.dtype = network_of(config), compute_type(config.precision)
        self.optimizer = Optimizer(config.optimizer, self.network)
        self.shapes = jax.eval_shape(self.initial_state, variable_shapes(self.network))
        self.shardings = state_shardings(mesh, self.shapes, config.shard_state)
        whole = along(mesh, None)
        # An argument of the step, as constants of that size would slow its compiling.
        self._teacher_variables = teacher and distribute(
            teacher.variables, state_shardings(mesh, teacher.variables, shard=False)
        )
        self.jitted = jax.jit(
            self._step,
            in_shardings=(self.shardings, whole, along(mesh, 1), whole, whole, along(mesh, 0)),
            out_shardings=(self.shardings, whole),
            donate_argnums=0,
            compiler_options=cpu.compiler_options(),
        )

    def __call__(
        self, state: State, batch: Sample, done: int, rate: float, alarm: bool = False
    ) -> tuple[State, Measures]:
        """Take this process's part of a batch, after `done` steps. `state` is used up.

        The measure `alarm` says whether any process passed one, which is how they all stop at the
        same step without an exchange of their own.
        """
        local = jax.make_array_from_process_local_data
        alarms = local(along(self.mesh, 0), np.full(len(self.mesh.local_devices), alarm))
        batch = jax.tree.map(lambda x: local(along(self.mesh, 1), x), batch)
        with jax.set_mesh(self.mesh):  # kernels find their shard through it
            return self.jitted(state, self._teacher_variables, batch, done, rate, alarms)

    def initial_state(self, variables: Variables) -> State:
        average = variables if self.config.average else None
        return State(variables, self.optimizer.initial_moments(variables["params"]), average)

    def gradients(
        self, variables: Variables, batch: Sample, teacher_variables: Variables | None = None
    ) -> tuple[jax.Array, Tree, Variables]:
        """The loss, its gradients, and the new batch statistics."""
        # Gather a sharded state first, or XLA might shard the maps by channel and gather those.
        statistics = dict(jax.lax.with_sharding_constraint(variables, along(self.mesh, None)))
        params, parts = statistics.pop("params"), len(batch.seed)
        differentiate = jax.value_and_grad(
            functools.partial(self._loss, teacher_variables=teacher_variables), has_aux=True
        )
        if parts == 1:
            (loss, statistics), gradients = differentiate(
                params, statistics, jax.tree.map(lambda x: x[0], batch)
            )
            return loss, gradients, statistics

        def add(
            carry: tuple[Tree, Variables], part: Sample
        ) -> tuple[tuple[Tree, Variables], jax.Array]:
            (loss, statistics), gradients = differentiate(params, carry[1], part)
            return (optax.tree.add_scale(carry[0], 1 / parts, gradients), statistics), loss

        start = optax.tree.zeros_like(params), statistics
        (gradients, statistics), losses = jax.lax.scan(add, start, batch)
        return losses.mean(), gradients, statistics

    def _loss(
        self,
        params: Tree,
        statistics: Variables,
        samples: Sample,
        teacher_variables: Variables | None,
    ) -> tuple[jax.Array, Any]:
        settings = Augmentation(**self.config.augmentation)
        frame, flow, depth, truth = augmented = jax.vmap(lambda s: augment(settings, s))(samples)
        depth = depth if self.network.uses_depth else None
        inputs = network_inputs(preprocessing_of(self.config), frame, flow, depth, self.dtype)
        logits, updated = self.network.apply(
            statistics | {"params": params}, *inputs, train=True, mutable="batch_stats"
        )
        loss = cross_entropy(logits, truth) + self.config.iou_weight * iou_loss(logits, truth)
        if self.teacher and teacher_variables:
            teacher = self.teacher._replace(variables=teacher_variables)
            targets = soft_targets(teacher, augmented, self.dtype)
            loss += self.config.teacher_weight * cross_entropy(logits, targets)
        return loss, updated

    def _step(
        self,
        state: State,
        teacher_variables: Variables | None,
        batch: Sample,
        done: jax.Array,
        rate: jax.Array,
        alarms: jax.Array,
    ) -> tuple[State, Measures]:
        loss, gradients, statistics = self.gradients(state.variables, batch, teacher_variables)
        params, moments = self.optimizer.update(
            state.variables["params"], gradients, state.moments, done, rate
        )
        variables, average = statistics | {"params": params}, state.average
        if average:  # with a short memory at first, so that the random start is soon forgotten
            memory = jnp.minimum(self.config.average, (1 + done) / (10 + done))
            average = optax.incremental_update(variables, average, 1 - memory)  # type: ignore[assignment]
        measures = {
            "loss": loss,
            "gradient_norm": norm(gradients),
            "weight_norm": norm(variables),  # not finite if this very update failed
            "alarm": alarms.any(),
        }
        return State(variables, moments, average), measures
