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


def explain(error: BaseException, place: object = None) -> str:
    """Its message and its notes. `place` stands in for an `OSError`'s missing file name."""
    text = str(error) if isinstance(error, InputError | OSError) else repr(error)
    if isinstance(error, OSError) and (place := error.filename or place):
        text = f"{place}: {error.strerror or error}"
    return with_notes(text, error)


def with_notes(text: str, error: BaseException) -> str:
    return "\n  ".join([text, *getattr(error, "__notes__", ())])


class Stopped(Exception):
    """A signal ended training early. Its argument says where the run will resume."""
