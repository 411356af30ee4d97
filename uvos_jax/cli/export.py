"""uvos export: save a run's weights as a small folder to share"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from uvos_jax.cli import options
from uvos_jax.settings import BACKBONE_HELP


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("weights", help=options.WEIGHTS_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
    parser.add_argument(
        "--compact",
        action="store_true",
        help="float16 kernels in files under 16 MiB; a frozen backbone is left to the hub",
    )
    parser.add_argument("--backbone-weights", help=BACKBONE_HELP)
    options.add_config(parser, required=False)


def run(args: Namespace) -> None:
    from uvos_jax.weights import export_model, read_model

    model = read_model(args.weights, options.config_of(args), args.backbone_weights)
    export_model(model, args.output, compact=args.compact, backbone_weights=args.backbone_weights)
    print(f"{args.output}: exported")
