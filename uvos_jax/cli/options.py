"""Options that several commands share."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uvos_jax.inference import Segmenter

SEGMENTER_OPTIONS = (
    "flow",
    "raft_weights",
    "depth_weights",
    "backbone_weights",
    "flip",
    "per_frame",
    "precision",
)
WEIGHTS_HELP = "a shipped name, a work directory, an exported folder or a Hugging Face repository"
BACKBONE_HELP = "a local copy of the backbone that compact weights leave to the hub"


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data", help="a folder of data sets, or one data set's (default: $UVOS_DATA, else ./data)"
    )


def add_config(parser: ArgumentParser, required: bool) -> None:
    purpose = (
        "--config.key=value overrides a setting" if required else "only for blocks of your own"
    )
    parser.add_argument("--config", required=required, help=f"a config file; {purpose}")


def add_segmenter(parser: ArgumentParser, flows: tuple[str, ...]) -> None:
    group = parser.add_argument_group("running the weights")
    group.add_argument("--flow", choices=flows, help="default: what the weights were trained with")
    group.add_argument("--raft-weights", help="a torchvision checkpoint of RAFT, small or large")
    group.add_argument("--depth-weights", help="a local copy of Intel/dpt-large")
    group.add_argument("--backbone-weights", help=BACKBONE_HELP)
    group.add_argument("--flip", action="store_true", help="average with the mirrored frame")
    group.add_argument("--per-frame", action="store_true", help="do not steady masks across frames")
    group.add_argument(
        "--precision", choices=("float32", "bfloat16"), help="default: bfloat16 where it is faster"
    )
    add_config(parser, required=False)


def config_of(args: Namespace) -> Any:
    if not args.config:
        return None
    from uvos_jax.training import load_config

    return load_config(args.config, args.overrides)


def segmenter_of(args: Namespace) -> "Segmenter":
    from uvos_jax.inference import load

    return load(
        args.weights,
        config=config_of(args),
        **{name: getattr(args, name) for name in SEGMENTER_OPTIONS},
    )
