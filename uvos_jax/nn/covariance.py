"""The mean and covariance of rows, from which those of any projection of them follow cheaply."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Moments = tuple[Float[Array, "*batch C"], Float[Array, "*batch C C"]]


def _centred(rows: Array) -> tuple[Array, Array]:
    mean = rows.mean(-2, jnp.promote_types(rows.dtype, jnp.float32))
    return mean, (rows - mean[..., None, :]).astype(rows.dtype)


@jax.custom_jvp
def mean_and_covariance(rows: Float[Array, "*batch N C"]) -> Moments:
    """Both are in at least float32."""
    mean, centred = _centred(rows)
    return mean, jnp.matmul(centred.mT, centred, preferred_element_type=mean.dtype) / rows.shape[-2]


@mean_and_covariance.defjvp
def _tangent(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Moments, Moments]:
    """By symmetry one product does, where autodiff would take two."""
    (rows,), (tangent,) = primals, tangents
    mean, centred = _centred(rows)
    half = (centred.mT @ tangent).astype(mean.dtype) / rows.shape[-2]
    return mean_and_covariance(rows), (tangent.mean(-2, mean.dtype), half + half.mT)
