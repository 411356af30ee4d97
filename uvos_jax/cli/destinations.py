"""Which clips `uvos segment` reads, and where the result of each goes."""

import re
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from uvos_jax.errors import InputError
from uvos_jax.media.addresses import STANDARD_INPUT, is_batch, is_stream, label_of, videos_in
from uvos_jax.media.results import FOLDER, LINES, PICTURE_KINDS, VIDEO_KINDS
from uvos_jax.storage import visible_entries

STANDARD_OUTPUT = "-"
_FILE_KINDS = (*VIDEO_KINDS, *PICTURE_KINDS, LINES)


class Plan(NamedTuple):
    sources: list[str]
    paths: list[Path]  # one for each source, or none for standard output
    kind: str
    is_batch: bool


def plan(inputs: list[str], output: str, format: str | None) -> Plan:
    sources = [source for given in inputs for source in _clips_of(given)]
    is_many = len(sources) > 1 or sources != inputs
    if sources.count(STANDARD_INPUT) > 1:
        raise InputError("standard input can be read only once")
    if output == STANDARD_OUTPUT:
        if format not in (None, "jsonl"):
            raise InputError(f"standard output takes JSON lines, not --format {format}")
        return Plan(sources, [], LINES, is_many)
    kind = _kind_of(output)
    if not (is_many or format):
        return Plan(sources, [Path(output)], kind, False)
    if kind != FOLDER:
        raise InputError(f"{output}: with several inputs or --format, name a folder")
    kind = FOLDER if format in (None, "png") else f".{format}"
    batches = (Path(given).resolve() for given in inputs if given not in sources)
    if kind in VIDEO_KINDS and Path(output).resolve() in batches:
        raise InputError(f"{output}: the next run would take results there for inputs")
    return Plan(sources, [Path(output, name + kind) for name in _names(sources)], kind, is_many)


def _clips_of(given: str) -> list[str]:
    folder = Path(given)
    if is_stream(given) or not (videos := videos_in(folder)):
        return [given]
    if not is_batch(folder):
        _note(f"{given}: its pictures are read as one clip, without", videos)
        return [given]
    if others := sorted(set(visible_entries(folder)) - set(videos)):
        _note(f"{given}: only its videos are read, not", others)
    return [str(video) for video in videos]


def _note(text: str, left_out: list[Path]) -> None:
    more = f" and {len(left_out) - 3} more" if len(left_out) > 3 else ""
    print(text, ", ".join(path.name for path in left_out[:3]) + more, file=sys.stderr)


def _kind_of(output: str) -> str:
    suffix = Path(output).suffix.lower()
    if not output:
        raise InputError("the output's name is empty")
    if output.endswith(("/", "\\")):
        return FOLDER
    if suffix in (*VIDEO_KINDS, LINES) or (suffix in PICTURE_KINDS and not Path(output).is_dir()):
        return suffix
    if re.search("[a-z]", suffix) and not Path(output).is_dir():  # `run-0.5` is a folder
        raise InputError(
            f"{output}: a result's suffix is one of {', '.join(_FILE_KINDS)}; to make a folder of "
            f"this name, write {output}/"
        )
    return FOLDER


def _names(sources: list[str]) -> list[str]:
    """`a` for `a.mp4`, or `a-mp4` if there is an `a.mov` too."""
    paths = [Path("stdin" if source == STANDARD_INPUT else label_of(source)) for source in sources]
    stems = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    stems = [stem if stem.strip(".") else "_" for stem in stems]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        f"{stem}-{path.suffix[1:]}" if counts[stem.casefold()] > 1 and path.is_file() else stem
        for path, stem in zip(paths, stems, strict=True)
    ]
