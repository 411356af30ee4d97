"""The definition of window attention (motion paper, figure 2b). It holds K x K copies of a map."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.ops.shifts import shifted_views


def window_attention(
    guide: Float[Array, "B H W d"], values: Float[Array, "B H W C"], size: int
) -> Float[Array, "B H W C"]:
    exact = jnp.promote_types(values.dtype, jnp.float32)
    keys, neighbours = (jnp.stack(shifted_views(x, size), 3).astype(exact) for x in (guide, values))
    logits = jnp.einsum("bhwd,bhwnd->bhwn", guide.astype(exact), keys, precision="highest")
    weights = jax.nn.softmax(logits * guide.shape[-1] ** -0.5)
    mixed = jnp.einsum("bhwn,bhwnc->bhwc", weights, neighbours, precision="highest")
    return mixed.astype(values.dtype)
