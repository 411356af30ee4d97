"""SAM 2.1 (Ravi et al. 2024), for one object in one picture whose sides are multiples of 32."""

from uvos_jax.models.sam2.decoder import Answer
from uvos_jax.models.sam2.hiera import Features, HieraSize
from uvos_jax.models.sam2.memory import Memory, Recalled
from uvos_jax.models.sam2.model import Sam2
from uvos_jax.models.sam2.prompts import Point

__all__ = ["Answer", "Features", "HieraSize", "Memory", "Point", "Recalled", "Sam2"]
