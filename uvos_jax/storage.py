"""Where derived files are kept, and how a file appears whole or not at all."""

import errno
import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

Stamps = dict[Path, tuple[int, int]]  # each file's size and time, to notice a change
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder() -> Path:
    """Holds only what can be made again: cues and compiled programs."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("UVOS_CACHE") or home / "uvos_jax")


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries without hidden ones (`.DS_Store`, `._*`). A missing folder has none."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208
    return [folder / name for name in names if not name.startswith(".")]


def stamps(path: Path) -> Stamps:
    """Of the file at `path`, or of the visible files under it. Links are not followed."""
    if path.is_dir() and not path.is_symlink():
        return {k: v for entry in visible_entries(path) for k, v in stamps(entry).items()}
    try:
        status = path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return {}
    return {path: (status.st_size, status.st_mtime_ns)}


def free_name(path: Path, word: str) -> Path:
    """`a-word.mp4` for `a.mp4`, or else `a-word2.mp4` and so on."""
    names = (f"{path.stem}-{word}{n if n > 1 else ''}{path.suffix}" for n in itertools.count(1))
    return next(other for other in map(path.with_name, names) if not os.path.lexists(other))


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder to. It replaces `target` on success only.

    Of a folder, it replaces just the files that were there at the start, as `staged_over` does.
    """
    target = target.resolve()
    earlier = stamps(target)
    with _draft_for(target) as draft:
        yield draft
        if draft.is_dir():
            publish(draft, target, earlier)
        else:
            draft.replace(target)


@contextmanager
def staged_over(target: Path, earlier: Stamps) -> Iterator[Path]:
    """`staged`, replacing only those of the `earlier` files that have not changed since.

    Any other file stays. If one is in the way, the draft gets another name, which an error gives.
    """
    target = target.resolve()
    with _draft_for(target) as draft:
        yield draft
        publish(draft, target, earlier)


@contextmanager
def _draft_for(target: Path) -> Iterator[Path]:
    with naming_full_disk(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        # A folder that exists stays in place: it may be a mount point, or a shell's directory.
        home = target if target.is_dir() else target.parent
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=home) as scratch:
            yield Path(scratch, f"draft{target.suffix}")


@contextmanager
def naming_full_disk(target: Path) -> Iterator[None]:
    """The error then names the result, and not its hidden draft."""
    try:
        yield
    except OSError as error:
        if error.errno in FULL_DISK:
            raise OSError(error.errno, os.strerror(error.errno), str(target)) from error
        raise


def publish(draft: Path, target: Path, earlier: Stamps) -> None:
    """The last step of `staged_over`."""
    if not os.path.lexists(target):
        draft.rename(target)
        return
    present = stamps(target)
    stale = {path for path, stamp in present.items() if earlier.get(path) == stamp}
    kept = present.keys() - stale
    moves = {target / file.relative_to(draft): file for file in stamps(draft)}
    blocking = (
        path
        for place in moves
        for path in (place, *place.parents)
        if path in kept or (path == place and place.is_dir())
    )
    if obstacle := next(blocking, None):
        elsewhere = draft.rename(free_name(draft.parent.with_name(target.name), "new"))
        cause = f"it was saved during the run, and is kept; the result is in {elsewhere}"
        raise FileExistsError(errno.EEXIST, cause, str(obstacle))
    for path in stale - moves.keys():
        path.unlink()
    for folder in {path.parent for path in stale if path != target} - {target}:
        with suppress(OSError):  # it holds other files
            folder.rmdir()
    for place, file in moves.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        file.replace(place)
