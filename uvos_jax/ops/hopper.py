"""Window attention on Hopper GPUs, through Pallas' Mosaic GPU backend.

A block takes 64 pixels and one group of value channels, and copies to shared memory one strip of
pixels for each row of the window.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array, Float

from uvos_jax.ops.kernel_math import LANES, Compute, Geometry, Neighbour, attend

TILE = 64  # pixels of a block: the rows of one WGMMA register layout
STRIP = TILE + 8  # the tile, and its neighbours to the left and right
MAX_COPY_WIDTH = 256  # of one transfer to shared memory
SHARED_BYTES = 220 * 1024  # an H100 block has 227 KiB, and alignment takes a little


def window_attention(
    guide: Float[Array, "B H W d"], values: Float[Array, "B H W C"], size: int, interpret: bool
) -> Float[Array, "B H W C"]:
    _check_support(values, size, interpret)
    (batch, height, width, depth), channels = guide.shape, values.shape[-1]
    pixels = batch * height * width
    flat_guide, flat_values = (
        jnp.pad(x.reshape(pixels, -1), ((0, -pixels % 8), (0, -x.shape[-1] % multiple)))
        for x, multiple in ((guide, LANES), (values, 32))
    )
    group = _widest_group(size, flat_guide.shape[1], flat_values.shape[1], values.dtype.itemsize)
    if not group:
        raise NotImplementedError(
            f"the Hopper kernel cannot hold {depth} guide channels at size {size}"
        )
    geometry = Geometry(height, width, size, depth**-0.5, group, interpret)
    return attend(_launch, geometry, flat_guide, flat_values)[:pixels, :channels].reshape(
        values.shape
    )


def _check_support(values: Array, size: int, interpret: bool) -> None:
    device = jax.devices()[0]
    # Without any GPU the call may still be lowered for one. Running it then raises.
    has_hardware = device.platform != "gpu" or getattr(device, "compute_capability", "") == "9.0"
    limits = {
        f"bfloat16 or float32, not {values.dtype}": values.dtype in (jnp.bfloat16, jnp.float32),
        f"a window of at most 9, not {size}": size <= STRIP - TILE + 1,
        f"a Hopper GPU, not {device.device_kind}": interpret or has_hardware,
    }
    if unmet := [need for need, met in limits.items() if not met]:
        raise NotImplementedError(f"the Hopper kernel needs {'; and '.join(unmet)}")


def _widest_group(size: int, depth: int, channels: int, itemsize: int) -> int | None:
    """The most value channels with which the gradient, the larger kernel, fits shared memory."""

    def fits(group: int) -> bool:
        strips = size * STRIP * ((depth + 2 * group) * itemsize + 2 * LANES * 4)
        return strips + TILE * (group * itemsize + depth * 4) <= SHARED_BYTES

    groups = range(32, MAX_COPY_WIDTH + 1, 32) if depth <= MAX_COPY_WIDTH else ()
    return max((group for group in groups if channels % group == 0 and fits(group)), default=None)


def _window(geometry: Geometry, start: Array) -> list[Neighbour]:
    layout, radius = plgpu.Layout.WGMMA, geometry.size // 2
    pixel = start + plgpu.broadcasted_iota(jnp.int32, (TILE, LANES), 0, layout=layout).max(1)
    x, y = lax.rem(pixel, geometry.width), lax.rem(lax.div(pixel, geometry.width), geometry.height)

    def neighbour(i: int, j: int) -> Neighbour:
        def load(strips: Any) -> Array:
            view = strips.at[i, pl.ds(j, TILE)]
            return plgpu.load(view, layout=layout, optimized=False).astype(jnp.float32)

        row, column = y + (i - radius), x + (j - radius)
        inside = (row >= 0) & (row < geometry.height) & (column >= 0) & (column < geometry.width)
        return Neighbour(inside.astype(jnp.float32), load)

    return [neighbour(i, j) for i in range(geometry.size) for j in range(geometry.size)]


def _launch(
    geometry: Geometry,
    compute: Compute,
    whole: Sequence[Array],
    grouped: Sequence[Array],
    dtype: Any,
    side_width: int,
) -> tuple[Array, Array]:
    size, group = geometry.size, geometry.group
    pixels, channels = grouped[0].shape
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
        swizzle = plgpu.SwizzleTransform(columns * jnp.dtype(dtype).itemsize)  # type: ignore[abstract]
        tiling = plgpu.TilingTransform((8, columns))  # type: ignore[abstract]
        return plgpu.SMEM((TILE, width), dtype, transforms=(tiling, swizzle))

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
        # Warpgroup semantics tiles shared memory by 8 rows, which garbles these unaligned strips.
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
        interpret=plgpu.InterpretGPUParams() if geometry.interpret else None,
    )(*maps)
