"""The papers' blocks as Flax modules.

Maps are channels-last. A block keeps float32 parameters and computes in its input's type.
"""

from uvos_jax.nn.co_attention import CoAttention
from uvos_jax.nn.local_non_local import LocalNonLocal
from uvos_jax.nn.low_rank import LowRank
from uvos_jax.nn.mixed_attention import MixedAttention
from uvos_jax.nn.motion_guidance import MotionGuidance, MultiplicativeGuidance, ProductGuidance
from uvos_jax.nn.progressive_fusion import Fusion, ProgressiveFusion, UNetFusion
from uvos_jax.nn.transformer_block import TokenBlock

__all__ = [
    "CoAttention",
    "Fusion",
    "LocalNonLocal",
    "LowRank",
    "MixedAttention",
    "MotionGuidance",
    "MultiplicativeGuidance",
    "ProductGuidance",
    "ProgressiveFusion",
    "TokenBlock",
    "UNetFusion",
]
