"""uvos table: print runs beside the papers' figures"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        type=Path,
        metavar="RUN",
        help="a work directory, or a report of eval --json",
    )


def run(args: Namespace) -> None:
    from uvos_jax.scoring.comparison import compare

    print(compare(args.runs))
