"""The segmenter's options, written once for the command line, `load` and validation."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from uvos_jax.errors import InputError

BACKBONE_HELP = "a local copy of the backbone that compact weights leave to the hub"
SIDES = range(32, 2049)  # of the network's input


def size(text: str) -> tuple[int, int]:
    height, width = text.lower().split("x")
    return int(height), int(width)


def _option(default: Any, help: str, **argument: Any) -> Any:
    """A field whose metadata are the keywords of its command-line argument."""
    argument |= {"action": "store_true"} if default is False else {}
    return field(default=default, metadata={"help": help, **argument})


@dataclass(frozen=True, kw_only=True)
class Settings:
    fast: bool = _option(False, "for real time: a smaller input, and the network on key frames")
    track: bool = _option(False, "the most accurate: SAM 2.1 outlines and follows each object")
    size: tuple[int, int] | None = _option(
        None,
        "frames are scaled to about this many pixels, in their own shape (default: as trained)",
        type=size,
        metavar="HxW",
    )
    flip: bool = _option(False, "average with the mirrored frame")
    per_frame: bool = _option(False, "judge each frame alone, without steadying")
    flow: str | None = _option(
        None,
        "only data sets have files (default: as trained, or raft if its weights are given)",
        choices=("dis", "raft", "files"),
    )
    precision: str | None = _option(
        None, "default: bfloat16 where it is faster", choices=("float32", "bfloat16")
    )
    raft_weights: str | Path | None = _option(None, "a torchvision checkpoint of RAFT")
    depth_weights: str | Path | None = _option(None, "a local copy of Intel/dpt-large")
    backbone_weights: str | Path | None = _option(None, BACKBONE_HELP)
    track_weights: str | Path | None = _option(
        None, "SAM 2.1: tiny (default), small, base-plus, large, or a folder. It turns tracking on"
    )

    def __post_init__(self) -> None:
        if self.track_weights:
            object.__setattr__(self, "track", True)
        for option in fields(self):
            value, choices = getattr(self, option.name), option.metadata.get("choices")
            if choices and value not in (None, *choices):
                raise InputError(
                    f"unknown {option.name} {value!r}; choose from {', '.join(choices)}"
                )
        if self.size is not None and not (
            isinstance(self.size, tuple | list) and [s in SIDES for s in self.size] == [True] * 2
        ):
            raise InputError(
                f"size is a height and a width from {SIDES[0]} to {SIDES[-1]}, not {self.size}"
            )


@dataclass(frozen=True)
class Cleanup:
    """How probabilities become a mask."""

    threshold: float = 0.5
    min_area: int = 0  # pixels of the frame; smaller connected parts are dropped

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise InputError(f"threshold is a probability between 0 and 1, not {self.threshold}")
        if not (self.min_area >= 0 and self.min_area % 1 == 0):
            raise InputError(f"min_area is a whole number of pixels, not {self.min_area}")

    @property
    def least_logit(self) -> float:
        return math.log(self.threshold / (1 - self.threshold))
