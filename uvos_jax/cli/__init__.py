"""The `uvos` command: argument parsing and printing. Commands import what they need when run."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence

from uvos_jax import __version__
from uvos_jax.cli import evaluate, export, prepare, segment, table, train
from uvos_jax.errors import InputError, Stopped, explain, with_notes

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

    for text in sys.stdout, sys.stderr:
        if isinstance(text, io.TextIOWrapper):  # any file's name can then be printed
            text.reconfigure(errors="backslashreplace")
    ending = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")]
    # One that is ignored, as under nohup, stays so.
    previous = {s: signal.signal(s, _end) for s in ending if signal.getsignal(s) != signal.SIG_IGN}
    try:
        COMMANDS[args.command].run(args)
    except BrokenPipeError:  # the reader has what it wants, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (InputError, OSError) as error:
        return _fail(
            explain(error, getattr(args, "output", None) or getattr(args, "workdir", None))
        )
    except Stopped as stopped:
        return _fail(str(stopped), 128 + signal.SIGTERM)
    except _Signalled as error:
        return _fail(with_notes(f"stopped by {error.number.name}", error), 128 + error.number)
    except KeyboardInterrupt as error:
        return _fail(with_notes("interrupted", error), 128 + signal.SIGINT)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    return 0


class _Signalled(BaseException):
    """A signal as an exception, so that a stopped command puts its partial files in order."""

    def __init__(self, number: int) -> None:
        self.number = signal.Signals(number)


def _end(number: int, _frame: object) -> None:
    raise _Signalled(number)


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
