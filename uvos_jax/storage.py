"""Where derived files are kept, and how a file appears whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_folder() -> Path:
    """Holds only what can be made again: cues and compiled programs."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("UVOS_CACHE") or home / "uvos_jax")


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries without hidden ones (`.DS_Store`, `._*`). A missing folder has none."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208
    return [folder / name for name in names if not name.startswith(".")]


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder to. It replaces `target` on success only."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # A folder that exists stays in place: it may be a mount point, or a shell's directory.
    refill = target.is_dir()
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=target if refill else target.parent))
    try:
        draft, old_entries = scratch / f"draft{target.suffix}", visible_entries(target)
        yield draft
        if refill and draft.is_dir():
            replaced = Path(tempfile.mkdtemp(dir=scratch))
            for entries, destination in (old_entries, replaced), (visible_entries(draft), target):
                for entry in entries:
                    entry.rename(destination / entry.name)
        else:
            draft.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # name the result, not its draft
            raise OSError(error.errno, os.strerror(error.errno), str(target)) from error
        raise
    finally:
        shutil.rmtree(scratch)
