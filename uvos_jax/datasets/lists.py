"""The two ways in which data sets list their sequences: text files and subfolders."""

from pathlib import Path

from uvos_jax.errors import InputError
from uvos_jax.storage import visible_entries


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, stripped."""
    if not path.is_file():
        others = " ".join(p.name for p in visible_entries(path.parent) if p.suffix == path.suffix)
        raise InputError(
            f"{path}: no such file" + (f"; that folder has {others}" if others else "")
        )
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None
    return [line.strip() for line in text.splitlines() if line.strip()]


def subfolders(folder: Path) -> list[Path]:
    return [p for p in visible_entries(folder) if p.is_dir() and p.name != "__MACOSX"]
