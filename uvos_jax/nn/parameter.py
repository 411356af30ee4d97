"""A quicker check of parameters' shapes, and Flax's `Conv` with it."""

from typing import Any

import flax.linen as nn


class QuickCheck(nn.Module):
    """Flax finds a shape by tracing the initializer, which is half of MobileNetV2's trace."""

    @nn.nowrap
    def param(self, name: str, initializer: Any, shape: Any, *rest: Any) -> Any:  # type: ignore[override]
        stored: Any = self.get_variable("params", name)
        if getattr(stored, "shape", None) == tuple(shape):
            return stored
        return super().param(name, initializer, shape, *rest)


class Conv(QuickCheck, nn.Conv):  # type: ignore[misc]
    pass
