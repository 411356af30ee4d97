"""The papers' blocks as Flax modules.

Maps are channels-last. A block keeps float32 parameters and computes in its input's type.
"""

from uvos_jax.nn.co_attention import CoAttention
from uvos_jax.nn.local_non_local import LocalNonLocal
from uvos_jax.nn.mixed_attention import MixedAttention
from uvos_jax.nn.motion_guidance import MotionGuidance, ProductGuidance
from uvos_jax.nn.progressive_fusion import ProgressiveFusion, UNetFusion

__all__ = [
    "CoAttention",
    "LocalNonLocal",
    "MixedAttention",
    "MotionGuidance",
    "ProductGuidance",
    "ProgressiveFusion",
    "UNetFusion",
]
