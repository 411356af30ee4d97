"""The local/non-local block from its tokens' covariance, with about half the products."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.ops.products import matmul

Statistics = tuple[Float[Array, "B D"], Float[Array, "B D D"]]  # mean, covariance


def enhance_by_covariance(
    y: Float[Array, "B N D"],
    kernel: Float[Array, "D 3*D"],
    bias: Float[Array, "3*D"],
    temperature: Float[Array, "heads 1 1"],
    gate: Float[Array, "B D"],
) -> Float[Array, "B N D"]:
    """`nn.local_non_local.enhance`, without forming Q, K and V."""
    (batch, _, width), heads = y.shape, len(temperature)
    einsum = functools.partial(jnp.einsum, precision="highest")
    mean, covariance = mean_and_covariance(y)
    means = (einsum("bc,ce->be", mean, kernel) + bias).reshape(batch, 3, heads, -1)
    kernels = kernel.reshape(width, 3, heads, -1)

    # Means over the tokens of Q^2 and K^2, and of Q^T K.
    spread = einsum("bce,ephd->bcphd", covariance, kernels[:, :2])
    squares = (spread * kernels[:, :2]).sum(1) + means[:, :2] ** 2
    scales = jax.lax.rsqrt(jnp.maximum(squares, 1e-24))
    products = einsum("bchq,chk->bhqk", spread[:, :, 0], kernels[:, 1])
    products += means[:, 0, ..., None] * means[:, 1, :, None]
    cosines = products * scales[:, 0, ..., None] * scales[:, 1, :, None]
    weights = jax.nn.softmax(cosines * temperature)

    # Mixing V's channels and gating the tokens are both linear, so one matrix does both.
    matrix = einsum("chk,bhqk->bchq", kernels[:, 2], weights).reshape(batch, width, width)
    matrix += gate[:, None] * jnp.eye(width)
    offset = einsum("hk,bhqk->bhq", bias.reshape(3, heads, -1)[2], weights)
    return matmul(y, matrix) + offset.reshape(batch, 1, width).astype(y.dtype)


def _centred(rows: Array) -> tuple[Array, Array]:
    mean = rows.mean(-2, jnp.promote_types(rows.dtype, jnp.float32))
    return mean, (rows - mean[..., None, :]).astype(rows.dtype)


@jax.custom_jvp
def mean_and_covariance(rows: Float[Array, "B N D"]) -> Statistics:
    """Both are in at least float32."""
    mean, centred = _centred(rows)
    return mean, jnp.matmul(centred.mT, centred, preferred_element_type=mean.dtype) / rows.shape[-2]


@mean_and_covariance.defjvp
def _tangent(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Statistics, Statistics]:
    """By symmetry one product does, where autodiff would take two."""
    (rows,), (tangent,) = primals, tangents
    mean, centred = _centred(rows)
    half = (centred.mT @ tangent).astype(mean.dtype) / rows.shape[-2]
    return mean_and_covariance(rows), (tangent.mean(-2, mean.dtype), half + half.mT)
