"""uvos export: save a run's weights as a small folder to share"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from uvos_jax.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("weights", help=options.WEIGHTS_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
    options.add_config(parser, required=False)


def run(args: Namespace) -> None:
    from uvos_jax.weights import export_model, read_model

    export_model(read_model(args.weights, options.config_of(args)), args.output)
    print(f"{args.output}: exported")
