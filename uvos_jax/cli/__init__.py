"""The `uvos` command: argument parsing and printing. Commands import what they need when run."""

import argparse
import signal
import sys
from collections.abc import Sequence

from uvos_jax import __version__
from uvos_jax.cli import evaluate, export, prepare, segment, table, train
from uvos_jax.errors import InputError, Stopped

COMMANDS = {
    "segment": segment,
    "train": train,
    "eval": evaluate,
    "prepare": prepare,
    "export": export,
    "table": table,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "uvos", description="Segment the main moving object of a video."
    )
    parser.add_argument("--version", action="version", version=f"uvos {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        summary = (module.__doc__ or "").partition(": ")[2]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)

    words, overrides = _split_overrides(sys.argv[1:] if argv is None else argv)
    args = parser.parse_args(words, argparse.Namespace(overrides=overrides))
    if overrides and not getattr(args, "config", None):
        parser.error(f"--config.{overrides[0]} needs --config")

    # As an exception, so that a stopped command removes its partial files.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        COMMANDS[args.command].run(args)
    except InputError as error:
        return _fail(str(error))
    except OSError as error:
        place = error.filename or getattr(args, "output", None) or getattr(args, "workdir", None)
        return _fail(f"{place}: {error.strerror or error}" if place else str(error))
    except Stopped as stopped:
        return _fail(str(stopped), 128 + signal.SIGTERM)
    except KeyboardInterrupt:
        return _fail("interrupted", 128 + signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _split_overrides(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Take out `--config.key=value` and `--config.key value`."""
    words, overrides, remaining = [], [], iter(argv)
    for word in remaining:
        if word.startswith("--config."):
            override = word.removeprefix("--config.")
            overrides.append(override if "=" in override else f"{override}={next(remaining, '')}")
        else:
            words.append(word)
    return words, overrides


def _fail(message: str, status: int = 1) -> int:
    print(f"uvos: {message}", file=sys.stderr)
    return status
