"""The default config, config files and their overrides."""

import ast
import dataclasses
import functools
import inspect
import operator
import runpy
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict, FieldReference

from uvos_jax import ops
from uvos_jax.errors import InputError, refuse_all
from uvos_jax.models import MixedTransformer, Network
from uvos_jax.models.blocks import with_field
from uvos_jax.models.mixed import MAP_STRIDE
from uvos_jax.models.network import STRIDE
from uvos_jax.ops import attention
from uvos_jax.training.config_files import find_config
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
    options.pop("bfloat16_products", None)  # `config.precision` decides it
    config.model = {k: _untyped(v) if callable(v) or v is None else v for k, v in options.items()}
    config.pretrained = True
    config.backbone_weights = FieldReference(None, str)
    config.start_from = FieldReference(None, str)
    config.partial_start = False

    config.datasets = ("davis16", "duts")
    config.size = Preprocessing.size
    config.flow = Preprocessing.flow
    config.raft_weights = FieldReference(None, str)
    config.raft_share = 0.4
    config.depth_weights = FieldReference(None, str)
    config.augmentation = dataclasses.asdict(Augmentation())
    config.clutter = 0.0
    config.views = FieldReference(None, tuple)
    config.sizes = FieldReference(None, tuple)
    config.view_uses = FieldReference(None, int)
    config.crop = (192, 224)
    config.feature_dropout = 0.15

    config.stages = (Stage(steps=2000),)
    config.steps = FieldReference(None, int)
    config.minutes = FieldReference(None, float)
    config.batch_size = 16
    config.accumulate = 1
    config.shard_state = False
    config.average = FieldReference(None, float)
    config.seed = 0
    config.precision = FieldReference(None, str)
    config.iou_weight = 1.0
    config.edge_weight = 0.0
    config.teacher = FieldReference(None, str)
    config.teacher_weight = 1.0
    config.optimizer = {
        "name": "adamw",
        "rates": {"backbone": 4e-4, "blocks": 2e-3, "head": 2e-3},
        "betas": (0.9, 0.999),
        "weight_decay": 0.02,
        "clip": FieldReference(1.0, float),
    }

    config.log_every = 20
    config.save_every = 500
    config.validation = ("davis16",)
    config.validation_flip = False
    config.validation_per_frame = False
    config.validate_every = FieldReference(None, int)
    config.validate_start = False
    config.keep_best = False
    config.profile = False
    config.paper_row = FieldReference(None, str)
    config.workers = FieldReference(None, int)
    return config.lock()


def load_config(path: str | Path, overrides: Iterable[str] = ()) -> ConfigDict:
    """Run a config's `get_config()`, then apply overrides such as `optimizer.clip=0.5`.

    `path` is a file, or an included name such as "paper/motion". With ":x" after either, it
    calls `get_config("x")`.
    """
    file, variant = find_config(path)
    try:
        namespace = runpy.run_path(str(file))
        if "get_config" not in namespace:
            raise InputError(f"{file}: a config file defines get_config()")
        if variant and not inspect.signature(namespace["get_config"]).parameters:
            raise InputError(f"{file}: this config has no variants, so leave out :{variant}")
        config = namespace["get_config"](*[variant] if variant else [])
    except (AttributeError, ImportError, KeyError, NameError, SyntaxError, TypeError) as error:
        raise InputError(f"{file}: {type(error).__name__}: {error}") from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"{file}: get_config() must return a config made by default_config()")
    for override in overrides:
        key, _, text = override.partition("=")
        try:
            _override(config, key.split("."), text)
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"--config.{override}: {error.args[0]}") from None
        if key == "datasets":  # also for the stages that name their own
            config.stages = tuple(
                dataclasses.replace(stage, datasets=None) if isinstance(stage, Stage) else stage
                for stage in config.stages
            )
    return config


def _override(config: ConfigDict, path: list[str], text: str) -> None:
    *parents, name = path
    group = functools.reduce(operator.getitem, parents, config)
    if len(parents) == 2 and callable(group):  # a block's own field: model.guidance.strength
        config[parents[0]][parents[1]] = with_field(group, name, _parse(text, None))
        return
    current, is_text = group[name], group.get_type(name) is str
    group[name] = text if is_text and text != "None" else _parse(text, current)


def _parse(text: str, current: Any) -> Any:
    if text in OWN_CLASSES and (current is None or callable(current)):
        return OWN_CLASSES[text]
    try:
        value = ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except SyntaxError, ValueError:
        value = tuple(text.split(",")) if isinstance(current, tuple) else text
    return tuple(value) if isinstance(value, list) else value


def check_config(config: ConfigDict) -> None:
    if not _are_multiples(config.size, 2, STRIDE):
        raise InputError(
            f"config.size is (height, width) in multiples of {STRIDE}, not {config.size}"
        )
    required = ("batch_size", "accumulate", "log_every", "save_every")
    for key in (*required, "steps", "minutes", "validate_every", "view_uses", "workers"):
        if not (config[key] or 0) > 0 and (key in required or config[key] is not None):
            raise InputError(f"config.{key} must be above 0, not {config[key]}")
    implementations = ops.IMPLEMENTATIONS if "window" in config.model else attention.IMPLEMENTATIONS
    implementation = config.model.get("implementation")
    platform = {"hopper": "gpu", "cudnn": "gpu", "tpu": "tpu"}.get(implementation)
    rules: dict[str, object] = {
        "config.stages must be a tuple of Stage, set in the config file": (
            config.stages and all(isinstance(stage, Stage) for stage in config.stages)
        ),
        "give config.steps or config.minutes, not both": not (config.steps and config.minutes),
        "config.seed must be 0 or more": config.seed is not None and config.seed >= 0,
        "config.average is a memory below 1, such as 0.999": 0 <= (config.average or 0) < 1,
        "config.raft_share is a share between 0 and 1": 0 <= config.raft_share <= 1,
        "config.clutter is a share between 0 and 1": 0 <= config.clutter <= 1,
        "config.teacher_weight must be 0 or more": config.teacher_weight >= 0,
        "config.edge_weight must be 0 or more": config.edge_weight >= 0,
        "config.optimizer.betas are two memories below 1": (
            len(config.optimizer.betas) == 2 and all(0 <= b < 1 for b in config.optimizer.betas)
        ),
        f"config.sizes lists (height, width) in multiples of {STRIDE}": all(
            isinstance(size, tuple) and _are_multiples(size, 2, STRIDE)
            for size in config.sizes or ()
        ),
        "config.sizes needs config.views and config.teacher": (
            not config.sizes or (config.views and config.teacher)
        ),
        "config.partial_start needs start_from": config.start_from or not config.partial_start,
        "config.keep_best needs config.validation": config.validation or not config.keep_best,
        f"config.model.implementation must be None or one of {implementations}": (
            implementation in (None, *implementations)
        ),
        f"the implementation {implementation} needs a {platform}": (
            not platform or platform == jax.default_backend()
        ),
    }
    network = network_of(config)  # which checks its own options
    rules |= _view_rules(config, network) if config.views else {}
    refuse_all("the config cannot be used:", [rule for rule, holds in rules.items() if not holds])


def _are_multiples(numbers: Sequence[int], count: int, unit: int) -> bool:
    return len(numbers) == count and all(
        type(n) is int and n > 0 and n % unit == 0 for n in numbers
    )


def has_views(network: Network) -> bool:
    return (
        isinstance(network, MixedTransformer) and network.has_frozen_encoder and network.coarse_head
    )


def _view_rules(config: ConfigDict, network: Network) -> dict[str, object]:
    without = "; set config.views=None to train without them"
    return {
        "config.views counts those of frames, stills and composed clips, each 1 to 10,000,000": (
            _are_multiples(config.views, 3, 1) and max(config.views) <= 10**7
        ),
        "config.views needs a mixed transformer with coarse_head and all its layers frozen, as the "
        "network or as its teacher" + without: config.teacher or has_views(network),
        "a teacher's views hold no depth for its student" + without: (
            not (config.teacher and network.uses_depth)
        ),
        f"config.crop is (height, width) in multiples of {MAP_STRIDE}": (
            _are_multiples(config.crop, 2, MAP_STRIDE)
        ),
        "config.feature_dropout is a share below 1": 0 <= config.feature_dropout < 1,
    }


def network_of(config: ConfigDict) -> Network:
    return config.network(**config.model).for_precision(config.precision)


def preprocessing_of(config: ConfigDict) -> Preprocessing:
    return Preprocessing(size=tuple(config.size), flow=config.flow)
