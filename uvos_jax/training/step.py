"""One training step: augment, differentiate, update."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from uvos_jax.models.network import Variables, variable_shapes
from uvos_jax.ops.mesh import along
from uvos_jax.runtime.precision import Precision
from uvos_jax.training.config import network_of
from uvos_jax.training.input.augmentation import Sample
from uvos_jax.training.input.encoded import Encoded
from uvos_jax.training.input.taught import Taught
from uvos_jax.training.objectives import loss_of_samples, loss_of_taught, loss_of_views
from uvos_jax.training.optimizer import Optimizer, Tree, overlaid
from uvos_jax.training.sharding import distribute, state_shardings
from uvos_jax.weights import Model

Batch = Sample | Encoded | Taught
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
        teacher = None if config.views else teacher  # its maps come with the views
        self.config, self.mesh, self.teacher = config, mesh, teacher
        self.network, self.dtype = network_of(config), Precision.choose(config.precision).dtype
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
            compiler_options=self.network.compiler_options(train=True),
        )

    def __call__(
        self, state: State, batch: Batch, done: int, rate: float, alarm: bool = False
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
        moments = self.optimizer.initial_moments(self.optimizer.learned(variables["params"]))
        return State(variables, moments, average)

    def gradients(
        self, variables: Variables, batch: Batch, teacher_variables: Variables | None = None
    ) -> tuple[jax.Array, Tree, Variables]:
        """The loss, its gradients for the parameters that learn, and the new batch statistics."""
        # Gather a sharded state first, or XLA might shard the maps by channel and gather those.
        statistics = dict(jax.lax.with_sharding_constraint(variables, along(self.mesh, None)))
        whole, parts = statistics.pop("params"), len(jax.tree.leaves(batch)[0])
        params = self.optimizer.learned(whole)
        teacher = self.teacher and self.teacher._replace(variables=teacher_variables or {})

        @functools.partial(jax.value_and_grad, has_aux=True)
        def differentiate(params: Tree, statistics: Variables, part: Batch) -> Any:
            variables = statistics | {"params": overlaid(whole, params)}
            if isinstance(part, Encoded):
                return loss_of_views(self.config, self.network, self.dtype, variables, part)
            if isinstance(part, Taught):
                return loss_of_taught(self.config, self.network, self.dtype, variables, part)
            return loss_of_samples(self.config, self.network, self.dtype, variables, part, teacher)

        if parts == 1:
            (loss, statistics), gradients = differentiate(
                params, statistics, jax.tree.map(lambda x: x[0], batch)
            )
            return loss, gradients, statistics

        def add(
            carry: tuple[Tree, Variables], part: Batch
        ) -> tuple[tuple[Tree, Variables], jax.Array]:
            (loss, statistics), gradients = differentiate(params, carry[1], part)
            return (optax.tree.add_scale(carry[0], 1 / parts, gradients), statistics), loss

        start = optax.tree.zeros_like(params), statistics
        (gradients, statistics), losses = jax.lax.scan(add, start, batch)
        return losses.mean(), gradients, statistics

    def _step(
        self,
        state: State,
        teacher_variables: Variables | None,
        batch: Batch,
        done: jax.Array,
        rate: jax.Array,
        alarms: jax.Array,
    ) -> tuple[State, Measures]:
        loss, gradients, statistics = self.gradients(state.variables, batch, teacher_variables)
        learned = self.optimizer.learned(state.variables["params"])
        params, moments = self.optimizer.update(learned, gradients, state.moments, done, rate)
        changed, average = statistics | {"params": params}, state.average
        if average:  # with a short memory at first, so that the random start is soon forgotten
            memory = jnp.minimum(self.config.average, (1 + done) / (10 + done))
            old = average | {"params": self.optimizer.learned(average["params"])}
            average = overlaid(average, optax.incremental_update(changed, old, 1 - memory))  # type: ignore[arg-type]
        measures = {
            "loss": loss,
            "gradient_norm": optax.tree.norm(gradients),
            "weight_norm": optax.tree.norm(changed),  # not finite if this very update failed
            "alarm": alarms.any(),
        }
        return State(overlaid(state.variables, changed), moments, average), measures
