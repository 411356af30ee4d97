"""Multi-head self-attention on projected tokens."""

import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

IMPLEMENTATIONS = ("xla", "cudnn")


def self_attention(
    qkv: Float[Array, "B N three_D"], heads: int, implementation: str | None = None
) -> Float[Array, "B N D"]:
    """Softmax(Q K^T / sqrt(d)) V for each head. The last axis holds Q, then K, then V.

    "cudnn" is flash attention, for bfloat16 on a GPU. None is "xla".
    """
    if implementation not in (None, *IMPLEMENTATIONS):
        raise ValueError(f"implementation must be None or one of {IMPLEMENTATIONS}")
    if implementation == "cudnn":
        query, key, value = rearrange(qkv, "b n (part h d) -> part b n h d", part=3, h=heads)
        mixed = jax.nn.dot_product_attention(query, key, value, implementation="cudnn")
        return rearrange(mixed, "b n h d -> b n (h d)")

    query, key, value = rearrange(qkv, "b n (part h d) -> part b h n d", part=3, h=heads)
    exact = jnp.promote_types(qkv.dtype, jnp.float32)
    logits = jnp.matmul(query * query.shape[-1] ** -0.5, key.mT, preferred_element_type=exact)
    return rearrange(jax.nn.softmax(logits).astype(qkv.dtype) @ value, "b h n d -> b n (h d)")
