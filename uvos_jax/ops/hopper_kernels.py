"""Window attention and its gradient as Pallas kernels for Mosaic GPU.

Maps are flattened to [pixels, channels]. A block takes 64 pixels and one group of value channels,
and copies to shared memory one strip of pixels for each row of the window. Those strips are the
im2col matrix without its repeats: every neighbour is a shifted view of one of them.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

TILE = 64  # pixels of a block: the rows of one WGMMA register layout
STRIP = TILE + 8  # the tile, and its neighbours to the left and right
LANES = 8  # the narrowest array that the layout holds; a per-pixel scalar is repeated this often


class Geometry(NamedTuple):
    height: int
    width: int
    size: int
    scale: float  # of the dot products
    group: int  # value channels of a block
    interpret: bool


class _Neighbour(NamedTuple):
    inside: Array  # [TILE]: 1 where the neighbour is in the picture, else 0
    load: Callable[[Any], Array]  # a staged map's values there: float32 [TILE, channels]


def forward(geometry: Geometry, guide: Array, values: Array) -> tuple[Array, Array]:
    """The result, and each pixel's log-sum-exp of logits: [pixels, LANES]."""

    def compute(window: list[_Neighbour], guide: Any, values: Any) -> tuple[Array, Array]:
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
        return _add(terms), lax.broadcast_in_dim(peak + jnp.log(total), (TILE, LANES), [0])

    result, log_total = _launch(geometry, compute, [guide], [values], LANES)
    return result, log_total[0]


def backward(
    geometry: Geometry,
    guide: Array,
    values: Array,
    result: Array,
    log_total: Array,
    cotangent: Array,
) -> tuple[Array, Array]:
    """The gradients of the guide and the values.

    Two pixels have the same logit in each other's windows, so a pixel can gather what it gives to
    its neighbours' results as well as what it takes. Nothing is scattered.
    """
    # The softmax's gradient subtracts this from every term. Each group takes an equal share.
    expected = (cotangent.astype(jnp.float32) * result).sum(1, keepdims=True)
    expected = jnp.broadcast_to(expected * (geometry.group / values.shape[1]), log_total.shape)

    def compute(
        window: list[_Neighbour],
        guide: Any,
        log_total: Any,
        expected: Any,
        values: Any,
        cotangent: Any,
    ) -> tuple[Array, Array]:
        own = window[len(window) // 2].load
        query = own(guide) * geometry.scale
        own_log_total, own_expected = own(log_total).max(1), own(expected).max(1)
        sums = None
        for inside, load in window:
            key, their_cotangent = load(guide), load(cotangent)
            logit = (key * query).sum(1) * inside
            taken = jnp.exp(logit - own_log_total) * inside
            given = jnp.exp(logit - load(log_total).max(1)) * inside
            pull = taken * ((own(cotangent) * load(values)).sum(1) - own_expected)
            pull += given * ((their_cotangent * own(values)).sum(1) - load(expected).max(1))
            terms = _scaled(their_cotangent, given), _scaled(key, pull * geometry.scale)
            sums = terms if sums is None else (sums[0] + terms[0], sums[1] + terms[1])
        return sums  # type: ignore[return-value]

    whole, grouped = [guide, log_total, expected], [values, cotangent]
    values_gradient, guide_gradients = _launch(geometry, compute, whole, grouped, guide.shape[1])
    return guide_gradients.sum(0).astype(guide.dtype), values_gradient


def shared_bytes(size: int, depth: int, group: int, itemsize: int) -> int:
    """The shared memory that a block of `backward`, the larger kernel, needs."""
    strips = size * STRIP * ((depth + 2 * group) * itemsize + 2 * LANES * 4)
    return strips + TILE * (group * itemsize + depth * 4)


def _add(terms: Any) -> Array:
    return functools.reduce(operator.add, terms)


def _scaled(tile: Array, factors: Array) -> Array:
    return tile * lax.broadcast_in_dim(factors, tile.shape, [0])


def _window(geometry: Geometry, start: Array) -> list[_Neighbour]:
    layout, radius = plgpu.Layout.WGMMA, geometry.size // 2
    pixel = start + plgpu.broadcasted_iota(jnp.int32, (TILE, LANES), 0, layout=layout).max(1)
    x, y = lax.rem(pixel, geometry.width), lax.rem(lax.div(pixel, geometry.width), geometry.height)

    def neighbour(i: int, j: int) -> _Neighbour:
        def load(strips: Any) -> Array:
            view = strips.at[i, pl.ds(j, TILE)]
            return plgpu.load(view, layout=layout, optimized=False).astype(jnp.float32)

        row, column = y + (i - radius), x + (j - radius)
        inside = (row >= 0) & (row < geometry.height) & (column >= 0) & (column < geometry.width)
        return _Neighbour(inside.astype(jnp.float32), load)

    return [neighbour(i, j) for i in range(geometry.size) for j in range(geometry.size)]


def _launch(
    geometry: Geometry,
    compute: Callable[..., tuple[Array, Array]],
    whole: Sequence[Array],
    grouped: Sequence[Array],
    side_width: int,
) -> tuple[Array, Array]:
    """Run `compute` on every block's strips of the `whole` maps and its part of the `grouped` ones.

    It returns two tiles. The first is gathered into a map like the grouped ones, and the second
    into float32 [groups, pixels, side_width].
    """
    size, group = geometry.size, geometry.group
    (pixels, channels), dtype = grouped[0].shape, grouped[0].dtype
    maps, widths = [*whole, *grouped], [*(x.shape[1] for x in whole), *[group] * len(grouped)]
    first = -(size // 2) * (geometry.width + 1)  # from a pixel to its window's corner
    if geometry.interpret:
        # The GPU's copy engine reads rows before an array as zeros. The interpreter does not.
        maps, first = [jnp.pad(x, ((-first, 0), (0, 0))) for x in maps], 0

    def body(*refs: Any) -> None:
        sources, (main_out, side_out, *strips, main, side, arrived) = (
            refs[: len(maps)],
            refs[len(maps) :],
        )
        start, part = lax.axis_index("tile") * TILE, lax.axis_index("group")
        columns = pl.ds(part * group, group)
        for i in range(size):
            rows = pl.ds(start + first + i * geometry.width, STRIP)
            for index, (source, staged) in enumerate(zip(sources, strips, strict=True)):
                strip = source.at[rows] if index < len(whole) else source.at[rows, columns]
                plgpu.copy_gmem_to_smem(strip, staged.at[i], arrived)
        window = _window(geometry, start)
        plgpu.barrier_wait(arrived)

        main_tile, side_tile = compute(window, *strips)
        main[...] = main_tile.astype(dtype)
        side[...] = side_tile
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(main, main_out.at[pl.ds(start, TILE), columns])
        plgpu.copy_smem_to_gmem(side, side_out.at[part, pl.ds(start, TILE)])
        plgpu.wait_smem_to_gmem(0, wait_read_only=True)

    def output_tile(width: int, dtype: Any, columns: int) -> Any:
        swizzle = plgpu.SwizzleTransform(columns * jnp.dtype(dtype).itemsize)
        return plgpu.SMEM(
            (TILE, width), dtype, transforms=(plgpu.TilingTransform((8, columns)), swizzle)
        )

    return plgpu.kernel(
        body,
        out_type=(
            jax.ShapeDtypeStruct((pixels, channels), dtype),
            jax.ShapeDtypeStruct((channels // group, pixels, side_width), jnp.float32),
        ),
        scratch_types=[
            *(plgpu.SMEM((size, STRIP, w), x.dtype) for x, w in zip(maps, widths, strict=True)),
            output_tile(group, dtype, 32),
            output_tile(side_width, jnp.float32, LANES),
            plgpu.Barrier(num_arrivals=size * len(maps)),
        ],
        grid=(pl.cdiv(pixels, TILE), channels // group),
        grid_names=("tile", "group"),
        # Warpgroup semantics tiles shared memory by 8 rows, and these unaligned strips come out wrong.
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
        interpret=plgpu.InterpretGPUParams() if geometry.interpret else None,
    )(*maps)
