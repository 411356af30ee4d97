"""What the blocks compute with: window attention, self-attention, products and convolution."""

from uvos_jax.ops.dispatch import IMPLEMENTATIONS, window_attention

__all__ = ["IMPLEMENTATIONS", "window_attention"]
