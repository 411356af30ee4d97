"""uvos prepare: check a config's data, cache its flow and depth, and fetch its backbone"""

from argparse import ArgumentParser, Namespace

from uvos_jax.cli import options
from uvos_jax.cli.process import tune_process


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser, required=True)
    options.add_data(parser)


def run(args: Namespace) -> None:
    tune_process()
    from uvos_jax.training.preparation import prepare

    for line in prepare(options.config_of(args), args.data):
        print(line, flush=True)
