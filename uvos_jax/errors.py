"""The errors that the command line prints without a traceback."""


class InputError(Exception):
    """A file, folder or setting cannot be used. The message names it and gives the cause."""


def refuse_all(heading: str, problems: list[str], limit: int | None = 20) -> None:
    """Raise one error that lists `problems`, if there are any."""
    if problems:
        shown = problems[:limit]
        if len(shown) < len(problems):
            shown.append(f"... and {len(problems) - len(shown)} more")
        raise InputError("\n  ".join([heading, *shown]))


class Stopped(Exception):
    """A signal ended training early. Its argument says where the run will resume."""
