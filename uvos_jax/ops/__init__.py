"""Window attention, with one definition and several implementations."""

from uvos_jax.ops.dispatch import IMPLEMENTATIONS, window_attention

__all__ = ["IMPLEMENTATIONS", "window_attention"]
