"""Multi-head self-attention on projected tokens."""

import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float


def self_attention(qkv: Float[Array, "B N three_D"], heads: int) -> Float[Array, "B N D"]:
    """Softmax(Q K^T / sqrt(d)) V for each head. The last axis holds Q, then K, then V."""
    query, key, value = rearrange(qkv, "b n (part h d) -> part b h n d", part=3, h=heads)
    exact = jnp.promote_types(qkv.dtype, jnp.float32)
    logits = jnp.matmul(query * query.shape[-1] ** -0.5, key.mT, preferred_element_type=exact)
    return rearrange(jax.nn.softmax(logits).astype(qkv.dtype) @ value, "b h n d -> b n (h d)")
