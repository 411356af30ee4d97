"""The motion-guided network: Zhao et al. 2023, section 2 and figure 1."""

from collections.abc import Collection
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from uvos_jax.models.blocks import Block, configured
from uvos_jax.models.mobilenet import STAGES, MobileNetV2
from uvos_jax.models.network import Network
from uvos_jax.nn import CoAttention, Fusion, MotionGuidance, ProgressiveFusion
from uvos_jax.ops.products import rounding
from uvos_jax.runtime.compiling import compiler_options
from uvos_jax.runtime.precision import Precision


class MotionGuidedNet(Network):
    """Two MobileNetV2 streams, motion guidance from the second stage on, and progressive fusion.

    Attributes:
        guidance: a module that maps (appearance, motion) to a new appearance map, or to a new
            pair of maps as `CoAttention` does. None leaves the streams apart.
        fusion: a module that maps (maps from fine to coarse, train) to one map.
        window, cascade, reduction, gated, implementation: see `MotionGuidance`.
        width, max_repeats, remat: see `MobileNetV2`.
        frozen_stages: this many of each stream's first stages stay as they start.
        frozen_norms: batch norm keeps its stored statistics in training, which suits a fine-tune
            in small batches.
        bfloat16_products: outside training, round the factors of float32 products to bfloat16.
            A training step would gain little.
    """

    guidance: Block | None = MotionGuidance
    fusion: Block = ProgressiveFusion
    window: int = 3
    cascade: int = 3
    reduction: int = 4
    gated: bool = True
    implementation: str | None = None
    width: float = 1.0
    max_repeats: int = 4
    remat: bool = False
    frozen_stages: int = 0
    frozen_norms: bool = False
    bfloat16_products: bool = False

    def __post_init__(self) -> None:
        rules = {
            "window must be odd, and at most 63": self.window in range(1, 64, 2),
            "cascade is from 0 to 64": 0 <= self.cascade <= 64,
            "reduction and max_repeats are at least 1": min(self.reduction, self.max_repeats) >= 1,
            "width is above 0, and at most 16": 0 < self.width <= 16,
            "frozen_stages is from 0 to 4": 0 <= self.frozen_stages <= len(STAGES),
        }
        self.require(rules)
        super().__post_init__()

    @nn.compact
    def __call__(
        self, frame: Float[Array, "B H W 3"], flow: Float[Array, "B H W 3"], *, train: bool = False
    ) -> Float[Array, "B H W"]:
        with rounding(self.bfloat16_products and not train):
            fused = self.features(frame, flow, train and not self.frozen_norms)
        return self.logits(fused, frame.shape[1:3])

    @nn.nowrap
    def features(
        self, frame: Float[Array, "B H W 3"], flow: Float[Array, "B H W 3"], train: bool
    ) -> Float[Array, "B H/4 W/4 C"]:
        appearance_stream = MobileNetV2(self.width, self.max_repeats, self.remat, name="appearance")
        motion_stream = MobileNetV2(self.width, self.max_repeats, self.remat, name="motion")

        appearance, motion, maps = frame, flow, []
        for stage in range(len(STAGES)):
            learns = train and stage >= self.frozen_stages
            appearance = appearance_stream(appearance, stage, learns)
            motion = motion_stream(motion, stage, learns)
            if stage and self.guidance:
                guidance = self.configured_guidance(self.guidance)(name=f"guidance_{stage}")
                guided = guidance(appearance, motion)
                appearance, motion = guided if isinstance(guided, tuple) else (guided, motion)
            maps.append(jnp.concatenate([appearance, motion], -1))

        widths = tuple(x.shape[-1] // 2 for x in maps[:-1])
        return configured(self.fusion, {Fusion: {"widths": widths}})(name="fusion")(maps, train)

    @nn.nowrap
    def configured_guidance(self, block: Block) -> Block:
        options = self.options("window", "cascade", "reduction", "gated", "implementation")
        return configured(block, {MotionGuidance: options, CoAttention: self.options("reduction")})

    @nn.nowrap
    def for_precision(self, precision: str | None) -> MotionGuidedNet:
        return self.clone(bfloat16_products=Precision.choose(precision).bfloat16_products)

    @nn.nowrap
    def compiler_options(self, train: bool = False) -> dict[str, Any] | None:
        return compiler_options(eigen_products=train)

    @nn.nowrap
    def parameter_group(self, path: str) -> str:
        if path.startswith(("appearance/", "motion/")):
            return "backbone"
        return "blocks" if path.startswith("guidance_") else "head"

    @nn.nowrap
    def frozen(self, paths: Collection[str]) -> set[str]:
        blocks = [f"block_{group}_" for groups in STAGES[: self.frozen_stages] for group in groups]
        layers = ["stem/", *blocks] if blocks else []
        starts = tuple(f"{stream}/{x}" for stream in ("appearance", "motion") for x in layers)
        return {path for path in paths if path.startswith(starts)}
