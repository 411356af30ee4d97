"""SAM 2.1 with its weights, as compiled steps that take NumPy arrays."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from uvos_jax.models.network import Variables
from uvos_jax.models.sam2 import Answer, Features, Memory, Recalled, Sam2
from uvos_jax.ops import products
from uvos_jax.runtime.compiling import compiler_options
from uvos_jax.runtime.precision import Precision
from uvos_jax.weights.sam2 import SIZES, read_sam2


def _step(network: Sam2, method: str, variables: Variables, *inputs: Any) -> Any:
    return network.apply(variables, *inputs, method=method)


class Sam:
    """`Sam2` describes the steps."""

    def __init__(self, weights: str | Path | None = None, precision: str | None = None) -> None:
        self.name = Path(weights or SIZES[0]).name
        self._network, variables = read_sam2(weights)
        chosen = Precision.choose(precision)
        rounds = chosen.bfloat16_products or chosen.dtype != np.float32
        self._products = "bfloat16" if rounds else "float32"
        self._step = jax.jit(
            _step,
            static_argnums=(0, 1),
            compiler_options=compiler_options(eigen_products=not rounds),
        )

        def rounded_once(path: Any, x: np.ndarray) -> Any:
            return products.factor(x) if path[-1].key == "kernel" and x.ndim == 2 else x  # type: ignore[arg-type]

        with jax.default_matmul_precision(self._products):
            self._variables = jax.device_put(jax.tree.map_with_path(rounded_once, variables))

    def encode(self, picture: np.ndarray) -> Features:
        return self._run("encode", picture)

    def prompt(
        self, features: Features, points: np.ndarray, kinds: np.ndarray, mask: np.ndarray | None
    ) -> Answer:
        return jax.device_get(self._run("prompt", features, points, kinds, mask))

    def follow(self, features: Features, recalled: Recalled) -> Answer:
        return jax.device_get(self._run("follow", features, recalled))

    def anchor(self, features: Features, mask: np.ndarray) -> Memory:
        return jax.device_get(self._run("anchor", features, mask))

    def remember(self, features: Features, logits: np.ndarray, pointer: ArrayLike) -> Memory:
        return jax.device_get(self._run("remember", features, logits, pointer))

    def _run(self, method: str, *inputs: Any) -> Any:
        with jax.default_matmul_precision(self._products):
            return self._step(self._network, method, self._variables, *inputs)
