"""Options that several commands share."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from uvos_jax.settings import Settings

if TYPE_CHECKING:
    from uvos_jax.inference import Segmenter

SEGMENTER_OPTIONS = tuple(option.name for option in fields(Settings))
WEIGHTS_HELP = "a shipped name, a work directory, an exported folder or a Hugging Face repository"
CONFIG_HELP = "a config file, or the name of an included one such as mixed"


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data", help="a folder of data sets, or one data set's (default: $UVOS_DATA, else ./data)"
    )


def add_config(parser: ArgumentParser, required: bool) -> None:
    purpose = (
        "--config.key=value overrides a setting" if required else "only for blocks of your own"
    )
    parser.add_argument("--config", required=required, help=f"{CONFIG_HELP}; {purpose}")


def add_segmenter(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("running the weights")
    for option in fields(Settings):
        group.add_argument(f"--{option.name.replace('_', '-')}", **option.metadata)
    add_config(parser, required=False)


def config_of(args: Namespace) -> Any:
    if not args.config:
        return None
    from uvos_jax.training import load_config

    return load_config(args.config, args.overrides)


def segmenter_of(args: Namespace) -> Segmenter:
    from uvos_jax.inference import load

    return load(
        args.weights,
        config=config_of(args),
        **{name: getattr(args, name) for name in SEGMENTER_OPTIONS},
    )
