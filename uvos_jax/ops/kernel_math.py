"""What the Pallas kernels compute, on maps flattened to [pixels, channels].

Each kind of hardware supplies a `Launch`, which brings a tile of pixels and its neighbours into
fast memory. Those are the im2col matrix without its repeats: a neighbour is a shifted view.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

LANES = 8  # a scalar for each pixel is stored this many times, as tiles cannot be narrower


class Geometry(NamedTuple):
    height: int
    width: int
    size: int
    scale: float  # of the dot products
    group: int  # value channels that one block takes
    interpret: bool


class Neighbour(NamedTuple):
    inside: Array | float  # for each pixel of the tile: 1 if this neighbour is to count, else 0
    load: Callable[[Any], Array]  # a staged map's values there: float32 [tile, channels]


# launch(geometry, compute, whole, grouped, dtype, side_width) calls compute(window, *staged maps)
# for each tile and group, with all channels of the `whole` maps and the group's of the `grouped`.
# It gathers the two tiles that this returns: the first into a `dtype` map shaped like the grouped
# ones, the second into float32 [groups, pixels, side_width].
Compute = Callable[..., tuple[Array, Array]]
Launch = Callable[
    [Geometry, Compute, Sequence[Array], Sequence[Array], Any, int], tuple[Array, Array]
]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def attend(launch: Launch, geometry: Geometry, guide: Array, values: Array) -> Array:
    return _average(launch, geometry, guide, values, values.dtype)[0]


def _average(
    launch: Launch, geometry: Geometry, guide: Array, values: Array, dtype: Any
) -> tuple[Array, Array]:
    """The result, and each pixel's log-sum-exp of its logits."""

    def compute(window: list[Neighbour], guide: Any, values: Any) -> tuple[Array, Array]:
        query = window[len(window) // 2].load(guide) * geometry.scale
        logits = [(n.load(guide) * query).sum(1) * n.inside for n in window]
        peak = functools.reduce(jnp.maximum, logits)
        weights = [jnp.exp(logit - peak) for logit in logits]
        total = _add(weights)
        share = 1 / total
        terms = (
            _scaled(n.load(values), w * n.inside * share)
            for n, w in zip(window, weights, strict=True)
        )
        return _add(terms), lax.broadcast_in_dim(peak + jnp.log(total), (len(query), LANES), [0])

    result, log_totals = launch(geometry, compute, [guide], [values], dtype, LANES)
    return result, log_totals[0]


def _forward(
    launch: Launch, geometry: Geometry, guide: Array, values: Array
) -> tuple[Array, tuple[Array, ...]]:
    # The gradient takes differences from the result, which rounding to bfloat16 would swamp.
    result, log_total = _average(launch, geometry, guide, values, jnp.float32)
    return result.astype(values.dtype), (guide, values, result, log_total)


def _backward(
    launch: Launch, geometry: Geometry, saved: tuple[Array, ...], cotangent: Array
) -> tuple[Array, Array]:
    """Two pixels have the same logit in each other's windows. So a pixel can gather what it gives
    to its neighbours' results as well as what it takes from them, and nothing is scattered."""
    guide, values, result, log_total = saved
    # The softmax's gradient subtracts this from every term. Each group takes an equal share.
    expected = (cotangent.astype(jnp.float32) * result).sum(1, keepdims=True)
    expected = jnp.broadcast_to(expected * (geometry.group / values.shape[1]), log_total.shape)

    def compute(
        window: list[Neighbour],
        guide: Any,
        log_total: Any,
        expected: Any,
        values: Any,
        cotangent: Any,
    ) -> tuple[Array, Array]:
        own = window[len(window) // 2].load
        query = own(guide) * geometry.scale
        own_log_total, own_expected = own(log_total).max(1), own(expected).max(1)

        def terms(neighbour: Neighbour) -> tuple[Array, Array]:
            inside, load = neighbour
            key, their_cotangent = load(guide), load(cotangent)
            logit = (key * query).sum(1) * inside
            taken = jnp.exp(logit - own_log_total) * inside
            given = jnp.exp(logit - load(log_total).max(1)) * inside
            pull = taken * ((own(cotangent) * load(values)).sum(1) - own_expected)
            pull += given * ((their_cotangent * own(values)).sum(1) - load(expected).max(1))
            return _scaled(their_cotangent, given), _scaled(key, pull * geometry.scale)

        return functools.reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), map(terms, window))

    whole, grouped = [guide, log_total, expected], [values, cotangent]
    values_gradient, guide_gradients = launch(
        geometry, compute, whole, grouped, values.dtype, guide.shape[1]
    )
    return guide_gradients.sum(0).astype(guide.dtype), values_gradient


attend.defvjp(_forward, _backward)


def _add(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def _scaled(tile: Array, factors: Array) -> Array:
    return tile * lax.broadcast_in_dim(factors, tile.shape, [0])
