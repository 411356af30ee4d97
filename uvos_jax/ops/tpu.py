"""Window attention on TPUs, through Pallas. A block takes one row of one picture."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jaxtyping import Array, Float

from uvos_jax.ops.kernel_math import Compute, Geometry, Neighbour, attend


def window_attention(
    guide: Float[Array, "B H W d"], values: Float[Array, "B H W C"], size: int, interpret: bool
) -> Float[Array, "B H W C"]:
    if values.dtype not in (jnp.bfloat16, jnp.float32):
        raise NotImplementedError(f"the TPU kernel needs bfloat16 or float32, not {values.dtype}")
    (_, height, width, depth), channels = guide.shape, values.shape[-1]
    geometry = Geometry(height, width, size, depth**-0.5, channels, interpret)
    result = attend(_launch, geometry, guide.reshape(-1, depth), values.reshape(-1, channels))
    return result.reshape(values.shape)


def _launch(
    geometry: Geometry,
    compute: Compute,
    whole: Sequence[Array],
    grouped: Sequence[Array],
    dtype: Any,
    side_width: int,
) -> tuple[Array, Array]:
    height, width, size = geometry.height, geometry.width, geometry.size
    batch, margin = len(grouped[0]) // (height * width), (size // 2, size // 2)
    # In float32, because a view may start at any row only when its elements fill their 32 bits.
    maps = [
        jnp.pad(
            x.astype(jnp.float32).reshape(batch, height, width, -1),
            ((0, 0), margin, margin, (0, 0)),
        )
        for x in (*whole, *grouped)
    ]

    def row(shape: tuple[int, ...], below: int = 0) -> pl.BlockSpec:
        return pl.BlockSpec((None, None, *shape[2:]), lambda picture, y: (picture, y + below, 0, 0))

    def neighbour(i: int, j: int) -> Neighbour:
        return Neighbour(1.0, lambda rows: rows[i][pl.ds(j, width), :])  # padding adds only zeros

    def body(staged: list[list[Any]], main: Any, side: Any) -> None:
        window = [neighbour(i, j) for i in range(size) for j in range(size)]
        main_tile, side[...] = compute(window, *staged)
        main[...] = main_tile.astype(main.dtype)

    outputs = [
        jax.ShapeDtypeStruct((batch, height, width, geometry.group), dtype),
        jax.ShapeDtypeStruct((batch, height, width, side_width), jnp.float32),
    ]
    main, side = pl.pallas_call(
        body,
        outputs,
        grid=(batch, height),
        in_specs=[[[row(x.shape, i) for i in range(size)] for x in maps]],
        out_specs=[row(output.shape) for output in outputs],
        interpret=pltpu.InterpretParams() if geometry.interpret else False,
    )([[x] * size for x in maps])
    return main.reshape(grouped[0].shape), side.reshape(1, -1, side_width)
