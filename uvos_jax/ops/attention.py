"""Multi-head self-attention on projected tokens."""

import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from uvos_jax.ops import cpu
from uvos_jax.ops.mesh import on_each_shard
from uvos_jax.ops.products import factor
from uvos_jax.ops.self_check import checked
from uvos_jax.runtime import devices

IMPLEMENTATIONS = ("xla", "cudnn")


def self_attention(
    qkv: Float[Array, "B N three_D"], heads: int, implementation: str | None = None
) -> Float[Array, "B N D"]:
    """Softmax(Q K^T / sqrt(d)) V for each head. The last axis holds Q, then K, then V.

    "cudnn" is flash attention. None takes it wherever it applies, and "xla" elsewhere.
    """
    if implementation not in (None, *IMPLEMENTATIONS):
        raise ValueError(f"implementation must be None or one of {IMPLEMENTATIONS}")
    if implementation == "cudnn" or (implementation is None and _suits_cudnn(qkv, heads)):
        parts = rearrange(qkv, "b n (part h d) -> part b n h d", part=3, h=heads)
        plain = jax.nn.dot_product_attention
        flash = checked("cuDNN attention", "gpu", _flash, plain) if implementation else _flash
        return rearrange(on_each_shard(flash, *parts), "b n h d -> b n (h d)")
    parts = rearrange(qkv, "b n (part h d) -> part b h n d", part=3, h=heads)
    return rearrange(_attend(*parts), "b h n d -> b n (h d)")


def _suits_cudnn(qkv: Array, heads: int) -> bool:
    """It needs an NVIDIA GPU from Ampere on, bfloat16, and heads of a size that it has."""
    size = qkv.shape[-1] // (3 * heads)
    return devices.compute_capability() >= 8 and qkv.dtype == jnp.bfloat16 and size in (32, 64, 128)


def _flash(*parts: Float[Array, "B N heads d"]) -> Float[Array, "B N heads d"]:
    """cuDNN has no gradient for an odd length, so a token is added that it is told to ignore."""
    batch, count = parts[0].shape[:2]
    lengths = jnp.full(batch, count, jnp.int32) if count % 2 else None
    query, key, value = (jnp.pad(x, [(0, 0), (0, count % 2), (0, 0), (0, 0)]) for x in parts)
    return jax.nn.dot_product_attention(
        query,
        key,
        value,
        query_seq_lengths=lengths,
        key_value_seq_lengths=lengths,
        implementation="cudnn",
    )[:, :count]


def _attend(query: Array, key: Array, value: Array) -> Array:
    """Dividing after the second product saves a pass over the N x N weights, and a copy of them."""
    exact = jnp.promote_types(value.dtype, jnp.float32)
    query, key = factor(query * query.shape[-1] ** -0.5), factor(key)
    logits = cpu.materialised(jnp.matmul(query, key.mT, preferred_element_type=exact))
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
    # So that the values' gradient transposes the small factor, and not the weights.
    columns = cpu.materialised(factor(value).mT)
    total = jnp.einsum(
        "bhqk,bhdk->bhqd", weights.astype(columns.dtype), columns, preferred_element_type=exact
    )
    return (total / weights.sum(-1, keepdims=True)).astype(value.dtype)
