"""Depthwise convolution as shifted multiply-adds. XLA's own is over 100 times slower on a CPU.

It is a primitive so that its gradients can be written by hand, while `jax.jvp` still works.
"""

import functools
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float

from uvos_jax.ops.cpu import as_bits
from uvos_jax.ops.shifts import shifted_views


def depthwise(
    x: Float[Array, "B H W C"], kernel: Float[Array, "K K 1 C"], stride: int
) -> Float[Array, "B h w C"]:
    """With K // 2 zeros on every side. The result has the kernel's type."""
    return _primitive.bind(x, kernel, stride=stride)


def _weighted_sum(views: list[Array], kernel: Array) -> Array:
    taps = kernel.reshape(-1, kernel.shape[-1])
    first, *rest = (view * tap for view, tap in zip(views, taps, strict=True))
    return sum(rest, first)


def _multiply_add(x: Array, kernel: Array, stride: int) -> Array:
    return _weighted_sum(shifted_views(x, len(kernel), stride), kernel)


def _lowered(x: Array, kernel: Array, stride: int) -> Array:
    views = [view.view(x.dtype) for view in shifted_views(as_bits(x), len(kernel), stride)]
    return _weighted_sum(views, kernel)


def _result(x: Any, kernel: Any, stride: int) -> Any:
    batch, height, width, channels = x.shape
    shape = batch, -(-height // stride), -(-width // stride), channels
    return x.update(shape=shape, dtype=kernel.dtype)


def _input_gradient(cotangent: Array, x: Any, kernel: Array, stride: int) -> Array:
    """The transposed convolution, as a small plain one for each phase of the stride."""
    (batch, height, width, channels), reach = cotangent.shape, len(kernel) // 2
    padded = jnp.pad(cotangent, ((0, 0), (reach, reach), (reach, reach), (0, 0)))

    def taps(phase: int) -> list[tuple[int, int]]:
        """The kernel's taps that reach inputs of this phase, and where their outputs start."""
        steps = (divmod(phase + reach - tap, stride) for tap in range(len(kernel)))
        return [(tap, reach + step) for tap, (step, rest) in enumerate(steps) if not rest]

    def part(row: int, column: int) -> Array:
        terms = (
            padded[:, y : y + height, x : x + width] * kernel[i, j, 0]
            for (i, y), (j, x) in product(taps(row), taps(column))
        )
        return sum(terms, jnp.zeros_like(cotangent))

    rows = [jnp.stack([part(row, column) for column in range(stride)], 3) for row in range(stride)]
    spread = jnp.stack(rows, 2).reshape(batch, stride * height, stride * width, channels)
    return spread[:, : x.aval.shape[1], : x.aval.shape[2]].astype(x.aval.dtype)


def _kernel_gradient(cotangent: Array, x: Array, kernel: Any, stride: int) -> Array:
    """A row at a time, so that the products stay in cache. Autodiff writes out K x K whole maps."""
    size, width = kernel.aval.shape[0], x.shape[2]
    padded = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))

    def add_row(row: int, sums: list[Array]) -> list[Array]:
        band = jax.lax.dynamic_slice_in_dim(padded, row * stride, size, axis=1)
        weight = jax.lax.dynamic_slice_in_dim(cotangent, row, 1, axis=1)
        return [total + band[:, :, j : j + width : stride] * weight for j, total in enumerate(sums)]

    zeros = jnp.zeros_like(cotangent[:, :1]).repeat(size, axis=1)
    columns = jax.lax.fori_loop(0, cotangent.shape[1], add_row, [zeros] * size, unroll=4)
    return jnp.stack([column.sum((0, 2)) for column in columns], axis=1)[:, :, None]


def _batched(arrays: tuple[Array, Array], axes: Any, stride: int) -> tuple[Array, int]:
    return jax.vmap(functools.partial(_multiply_add, stride=stride), axes)(*arrays), 0


_primitive = Primitive("depthwise_by_shifts")
_primitive.def_impl(_multiply_add)
_primitive.def_abstract_eval(_result)
mlir.register_lowering(_primitive, mlir.lower_fun(_lowered, multiple_results=False))
ad.defbilinear(_primitive, _input_gradient, _kernel_gradient)
batching.primitive_batchers[_primitive] = _batched
