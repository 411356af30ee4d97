"""A hardware kernel's trial against its plain form. That it compiles does not make it right."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# Of the largest value: well above rounding, and far below what a wrong kernel gives.
TOLERANCES = {"float32": 1e-3, "bfloat16": 5e-2}

Function = Callable[..., jax.Array]

_passed: set[tuple[Any, ...]] = set()


def device_platform() -> str:
    return jax.local_devices()[0].platform


def checked(name: str, platform: str, kernel: Function, plain: Function) -> Function:
    """`kernel`, which is first tried on each new shape if this machine has its `platform`.

    `name` tells it from all other kernels. A difference in the result or a gradient raises.
    """

    def call(*arrays: jax.Array) -> jax.Array:
        inputs = tuple(((min(len(x), 2), *x.shape[1:]), x.dtype.name) for x in arrays)
        if device_platform() == platform and (name, inputs) not in _passed:
            # A new thread is outside the caller's trace and mesh, so that the trial really runs.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(_try, name, kernel, plain, inputs).result()
            _passed.add((name, inputs))
        return kernel(*arrays)

    return call


def _try(
    name: str, kernel: Function, plain: Function, inputs: tuple[tuple[tuple[int, ...], str], ...]
) -> None:
    rng = np.random.default_rng(0)
    arrays = [jnp.asarray(rng.standard_normal(shape, np.float32), dtype) for shape, dtype in inputs]

    @functools.partial(jax.jit, static_argnums=0)
    def with_gradients(function: Function, *arrays: jax.Array) -> list[jax.Array]:
        result, pull = jax.vjp(function, *arrays)
        return [x.astype(jnp.float32) for x in (result, *pull(result))]

    actual = with_gradients(kernel, *arrays)
    with jax.default_matmul_precision("highest"):
        expected = with_gradients(plain, *(x.astype(jnp.float32) for x in arrays))
    errors = [
        abs(a - e).max() / abs(e).max().clip(1) for a, e in zip(actual, expected, strict=True)
    ]
    if not (error := np.max(errors)) < TOLERANCES.get(inputs[0][1], TOLERANCES["bfloat16"]):
        raise RuntimeError(
            f"{name} differs from XLA's form by {error:.2g} of the largest value on "
            f'{jax.local_devices()[0].device_kind}, for {inputs}; use implementation="xla"'
        )
