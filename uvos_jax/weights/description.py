"""The description stored beside weights. It is plain data, and never names code to import."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from uvos_jax import nn
from uvos_jax.errors import InputError
from uvos_jax.models import NETWORKS, Network
from uvos_jax.models.network import STRIDE, Variables

FORMAT = 1  # of checkpoints and whole exports
COMPACT_FORMAT = 2
MAX_SIDE = 8192  # of a network's input
CHECKPOINTS = "checkpoints"  # their folder, in a work directory
# They change what a network computes by no more than rounding.
MACHINE_OPTIONS = ("implementation", "remat", "bfloat16_products")

# The names under which the project's own classes are stored.
_OWN_BLOCKS = (
    *(nn.CoAttention, nn.MotionGuidance, nn.ProductGuidance, nn.ProgressiveFusion, nn.UNetFusion),
    *(nn.LocalNonLocal, nn.MixedAttention, nn.MultiplicativeGuidance),
)
OWN_CLASSES: dict[str, Any] = {**NETWORKS, **{block.__name__: block for block in _OWN_BLOCKS}}


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """What a network was trained on, and so what it must be given."""

    size: tuple[int, int] = (384, 672)  # height, width
    flow: str = "dis"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def __post_init__(self) -> None:
        sides_fit = len(self.size) == 2 and all(0 < side <= MAX_SIDE for side in self.size)
        numbers = np.array([*self.mean, *self.std], float)
        if not (sides_fit and np.isfinite(numbers).all() and min(self.std) > 0):
            raise InputError(
                f"sides are from 1 to {MAX_SIDE}, means finite and deviations above 0: {self}"
            )

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """The input size that keeps a frame's shape at about the trained area."""
        cells = math.prod(self.size) / STRIDE**2
        short = max(round(math.sqrt(cells * min(height, width) / max(height, width))), 1)
        long = max(round(cells / short), short)
        rows, columns = (short, long) if height <= width else (long, short)
        return rows * STRIDE, columns * STRIDE


class Model(NamedTuple):
    network: Network
    variables: Variables
    preprocessing: Preprocessing


def to_plain(value: Any) -> Any:
    """A setting as JSON data. A class becomes {"class": name}, or {"custom": name} if not ours."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return to_plain(vars(value))
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    if isinstance(value, functools.partial):
        return {"custom": to_plain(value.func), "with": to_plain(value.keywords)}
    if callable(value):
        own = [name for name, known in OWN_CLASSES.items() if known is value]
        return {"class": own[0]} if own else {"custom": getattr(value, "__name__", "callable")}
    return value if isinstance(value, str | int | float | None) else str(value)


def describe(network: Network, preprocessing: Preprocessing) -> dict[str, Any]:
    """Every option is stored, so that changing a default later cannot change stored weights."""
    options = {k: v for k, v in network.options().items() if k not in MACHINE_OPTIONS}
    parts = {"network": type(network), "options": options, "preprocessing": preprocessing}
    return {"format": FORMAT, **to_plain(parts)}


def check_format(description: Mapping[str, Any], source: object) -> None:
    if description["format"] not in (FORMAT, COMPACT_FORMAT):
        raise InputError(
            f"{source}: these weights have format {description['format']}, and this release reads "
            f"up to format {COMPACT_FORMAT}; upgrade uvos_jax"
        )


@contextmanager
def interpreting(source: object) -> Iterator[None]:
    """Around code that trusts a description's keys and types."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{source}: this is no description of uvos_jax weights ({error!r})"
        ) from None


def rebuild(
    description: Mapping[str, Any], source: object, config: Any = None
) -> tuple[Network, Preprocessing]:
    """The inverse of `describe`. `config` supplies the classes that are not the project's own."""

    def restore(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(restore(name, item) for item in value)
        if not isinstance(value, dict):
            return value
        if "class" in value:
            return OWN_CLASSES[value["class"]]
        given = config and (config.network if name == "network" else config.model.get(name))
        if to_plain(given) == value:
            return given
        if "with" in value:  # the stored fields hold, as the command line may have set them
            fields = {k: v for k, v in value["with"].items() if _is_plain(v)}
            own = functools.partial(restore(name, value["custom"]))
            block = functools.partial(own, **{k: restore(k, v) for k, v in fields.items()})
            if value["with"].items() <= to_plain(block.keywords).items():
                return block
        elif isinstance(given, functools.partial) and to_plain(given.func) == value:
            return given
        raise InputError(
            f"{source}: its {name} is your own code ({value['custom']}); "
            "pass the config that trained it, with --config or config="
        )

    with interpreting(source):
        check_format(description, source)
        options, preprocessing = (
            {name: restore(name, value) for name, value in description[part].items()}
            for part in ("options", "preprocessing")
        )
        kind = restore("network", description["network"])
        try:
            return kind(**options), Preprocessing(**preprocessing)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


def _is_plain(value: Any) -> bool:
    """Whether a stored setting holds no class or mapping, and so can be restored by itself."""
    return all(map(_is_plain, value)) if isinstance(value, list) else not isinstance(value, dict)
