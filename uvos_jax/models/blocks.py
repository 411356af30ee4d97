"""Filling a network's slot with a block."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn

from uvos_jax.errors import InputError

Block = Callable[..., nn.Module]  # a module's class, or a `functools.partial` of one
_FLAXS = ("parent", "name")  # fields of every module


def configured(block: Block, fields: Mapping[type[nn.Module], Mapping[str, Any]]) -> Block:
    """Give `block` the fields listed for each class that it derives from, and no others.

    What a `functools.partial` has set already stays.
    """
    if not callable(block):
        raise InputError(f"{block!r} is not a block of uvos_jax.nn; set your own in a config file")
    own = functools.partial(block)
    kind = own.func if isinstance(own.func, type) else object
    given = {k: v for base in fields if issubclass(kind, base) for k, v in fields[base].items()}
    block = functools.partial(own.func, *own.args, **given | own.keywords)
    try:
        inspect.signature(block).bind(name="")
    except TypeError as error:
        name, base = getattr(own.func, "__name__", "your block"), next(iter(fields)).__name__
        raise InputError(
            f"{name}: {error}. Set a block's own fields with functools.partial, or derive it from "
            f"uvos_jax.nn.{base} to be given the fields of that class"
        ) from None
    return block


def with_field(block: Block, name: str, value: Any) -> Block:
    """Raises KeyError if the block has no such field."""
    fields = [field for field in inspect.signature(block).parameters if field not in _FLAXS]
    if name not in fields:
        raise KeyError(f"the block has no field {name!r}; it has {', '.join(fields) or 'none'}")
    return functools.partial(block, **{name: value})
