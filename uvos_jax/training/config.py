"""The default config, config files and their overrides."""

import ast
import dataclasses
import runpy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict, FieldReference

from uvos_jax.errors import InputError
from uvos_jax.models import Network
from uvos_jax.models.network import STRIDE
from uvos_jax.training.input.augmentation import Augmentation
from uvos_jax.training.stages import Stage
from uvos_jax.weights import Preprocessing
from uvos_jax.weights.description import OWN_CLASSES


def _untyped(default: Any) -> FieldReference:
    return FieldReference(default, field_type=object)


def default_config(network: type[Network]) -> ConfigDict:
    """Every setting, locked so that a misspelt key is an error. docs/training.md explains them."""
    config = ConfigDict()
    config.network = _untyped(network)
    options = network().options()
    config.model = {k: _untyped(v) if callable(v) or v is None else v for k, v in options.items()}
    config.pretrained = True
    config.backbone_weights = FieldReference(None, str)

    config.datasets = ("davis16", "duts")
    config.size = Preprocessing.size
    config.flow = Preprocessing.flow
    config.raft_weights = FieldReference(None, str)
    config.depth_weights = FieldReference(None, str)
    config.augmentation = dataclasses.asdict(Augmentation())

    config.stages = (Stage(steps=2000),)
    config.steps = FieldReference(None, int)
    config.batch_size = 16
    config.seed = 0
    config.precision = FieldReference(None, str)
    config.iou_weight = 1.0
    config.optimizer = {
        "name": "adamw",
        "rates": {"backbone": 4e-4, "blocks": 2e-3, "head": 2e-3},
        "weight_decay": 0.02,
        "clip": FieldReference(1.0, float),
    }

    config.log_every = 20
    config.save_every = 500
    config.validation = ("davis16",)
    config.validation_flip = False
    config.validate_every = FieldReference(None, int)
    config.paper_row = FieldReference(None, str)
    config.workers = FieldReference(None, int)
    return config.lock()


def load_config(path: str | Path, overrides: Iterable[str] = ()) -> ConfigDict:
    """Run a file's `get_config()`, then apply overrides such as `optimizer.clip=0.5`.

    `configs/paper/x.py:name` calls `get_config("name")`.
    """
    file, variant = str(path).removesuffix(":").partition(".py:")[::2]
    file += ".py" if variant else ""
    if not Path(file).is_file():
        raise InputError(f"{file}: no such config file")
    try:
        namespace = runpy.run_path(file)
        if "get_config" not in namespace:
            raise InputError(f"{file}: a config file defines get_config()")
        config = namespace["get_config"](*[variant] if variant else [])
    except (AttributeError, ImportError, KeyError, NameError, SyntaxError, TypeError) as error:
        raise InputError(f"{file}: {type(error).__name__}: {error}") from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"{file}: get_config() must return a config made by default_config()")
    for override in overrides:
        key, _, text = override.partition("=")
        try:
            config[key] = _parse(text, config[key])
        except (KeyError, TypeError) as error:
            raise InputError(f"--config.{override}: {error.args[0]}") from None
    return config


def _parse(text: str, current: Any) -> Any:
    if text in OWN_CLASSES and (current is None or callable(current)):
        return OWN_CLASSES[text]
    try:
        value = ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (SyntaxError, ValueError):
        value = tuple(text.split(",")) if isinstance(current, tuple) else text
    return tuple(value) if isinstance(value, list) else value


def check_config(config: ConfigDict) -> None:
    if len(config.size) != 2 or any(type(n) is not int or n < 1 or n % STRIDE for n in config.size):
        raise InputError(
            f"config.size is (height, width) in multiples of {STRIDE}, not {config.size}"
        )
    for key in ("batch_size", "steps", "log_every", "save_every", "validate_every", "workers"):
        required = key in ("batch_size", "log_every", "save_every")
        if (config[key] is None and required) or (config[key] is not None and config[key] < 1):
            raise InputError(f"config.{key} must be at least 1, not {config[key]}")
    if not config.stages or not all(isinstance(stage, Stage) for stage in config.stages):
        raise InputError("config.stages must be a tuple of Stage, set in the config file")


def network_of(config: ConfigDict) -> Network:
    return config.network(**config.model)


def preprocessing_of(config: ConfigDict) -> Preprocessing:
    return Preprocessing(size=tuple(config.size), flow=config.flow)
