"""What training and inference ask of a segmentation network."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.errors import refuse_all
from uvos_jax.nn.layers import Dense
from uvos_jax.nn.resize import resize
from uvos_jax.runtime.compiling import compiler_options

STRIDE = 32  # both sides of an input are multiples of this

Variables = dict[str, Any]


class Network(nn.Module):
    """Maps normalised pictures [B, H, W, 3] (frame, flow, perhaps depth) to logits [B, H, W]."""

    @property
    def uses_depth(self) -> bool:
        return False

    @nn.nowrap
    def parameter_group(self, path: str) -> str:
        """Which learning rate a parameter takes: `backbone`, `blocks` or `head`."""
        return "head"

    @nn.nowrap
    def frozen(self, paths: Collection[str]) -> set[str]:
        """Those of the parameters' paths that training leaves as they are."""
        return set()

    @nn.nowrap
    def for_precision(self, precision: str | None) -> Network:
        """Itself, set to this machine's fastest arithmetic unless a precision is named."""
        return self

    @nn.nowrap
    def compiler_options(self, train: bool = False) -> dict[str, Any] | None:
        """What makes it fastest on this machine, for the outermost `jax.jit`."""
        return compiler_options()

    @nn.nowrap
    def require(self, rules: Mapping[str, bool]) -> None:
        broken = [rule for rule, holds in rules.items() if not holds]
        refuse_all(f"{type(self).__name__} cannot have these options:", broken)

    @classmethod
    def option_names(cls) -> list[str]:
        return [f.name for f in dataclasses.fields(cls) if f.name not in ("parent", "name")]

    @nn.nowrap
    def options(self, *names: str) -> dict[str, Any]:
        """Those of these names, or else all."""
        return {name: getattr(self, name) for name in names or self.option_names()}

    @nn.nowrap
    def logits(
        self, features: Float[Array, "B h w C"], size: Sequence[int], prior: float = -2.5
    ) -> Float[Array, "B H W"]:
        """The 1x1 head, in at least float32, and its upsampling to the input's size."""

        def wide_and_centred(key: Array, shape: Sequence[int], dtype: Any) -> Array:
            weights = 0.5 * jax.random.normal(key, shape, dtype)
            return weights - weights.mean()

        # Starting confident, and on background, saves short runs their first few hundred steps.
        start: dict[str, Any] = {
            "kernel_init": wide_and_centred,
            "bias_init": nn.initializers.constant(prior),
        }
        features = features.astype(jnp.promote_types(features.dtype, jnp.float32))
        return resize(Dense(1, name="head", **start)(features), size)[..., 0]

    @nn.nowrap
    def initial_variables(self, key: jax.Array) -> Variables:
        """Random variables. They do not depend on the size of the input."""
        picture = jnp.zeros((1, STRIDE, STRIDE, 3))
        return dict(self.init(key, *[picture] * (2 + self.uses_depth)))


def variable_shapes(network: Network) -> Variables:
    """The shapes and types of a network's variables."""
    return _trace_variables.eval_shape(network)


@functools.partial(jax.jit, static_argnums=0)  # for its cache of traces
def _trace_variables(network: Network) -> Variables:
    return network.initial_variables(jax.random.key(0))
