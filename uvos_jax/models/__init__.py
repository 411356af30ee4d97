"""The two networks and their backbones."""

from uvos_jax.models.mixed import MixedTransformer
from uvos_jax.models.motion import MotionGuidedNet
from uvos_jax.models.network import Network

NETWORKS: dict[str, type[Network]] = {"mixed": MixedTransformer, "motion": MotionGuidedNet}

__all__ = ["NETWORKS", "MixedTransformer", "MotionGuidedNet", "Network"]
