"""Flax's `Conv` and `BatchNorm`, with a quicker check of their parameters' shapes."""

from typing import Any

import flax.linen as nn


class _QuickCheck(nn.Module):
    """Flax finds a shape by tracing the initializer, which is half of MobileNetV2's trace."""

    @nn.nowrap
    def param(self, name: str, initializer: Any, shape: Any, *rest: Any) -> Any:  # type: ignore[override]
        stored: Any = self.get_variable("params", name)
        if getattr(stored, "shape", None) == tuple(shape):
            return stored
        return super().param(name, initializer, shape, *rest)


class Conv(_QuickCheck, nn.Conv):  # type: ignore[misc]
    pass


class BatchNorm(_QuickCheck, nn.BatchNorm):  # type: ignore[misc]
    pass
