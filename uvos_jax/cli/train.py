"""uvos train: train a network, or resume its run"""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from uvos_jax.cli import cluster, options
from uvos_jax.cli.process import tune_process


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser, required=True)
    options.add_data(parser)
    cluster.add_arguments(parser)
    parser.add_argument(
        "--workdir", help="for checkpoints and logs (default: runs/<config's name>)"
    )


def run(args: Namespace) -> None:
    tune_process(training=True)
    cluster.join(args)
    from uvos_jax.training import train
    from uvos_jax.training.config_files import find_config

    # Each of Orbax's threads logs a failed save with its traceback, and then it is raised to us.
    logging.getLogger("absl").addFilter(lambda record: record.levelno != logging.ERROR)
    file, variant = find_config(args.config)
    name = file.name.removesuffix(".py") + (variant and f"-{variant}")
    train(options.config_of(args), args.workdir or Path("runs", name), args.data)
