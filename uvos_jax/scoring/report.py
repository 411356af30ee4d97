"""Scores as JSON and as text."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from uvos_jax.errors import InputError
from uvos_jax.storage import Stamps, staged, staged_over, stamps

HEADINGS = {
    "jf": "J&F",
    "j": "J",
    "f": "F",
    "j_recall": "J recall",
    "j_decay": "J decay",
    "f_recall": "F recall",
    "f_decay": "F decay",
    "s": "S",
    "max_f": "max F",
    "mae": "MAE",
}


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Align columns: the first to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        ).rstrip()
        for row in rows
    )


@dataclass(frozen=True)
class Report:
    """Figures are fractions in 0..1, under the keys of `HEADINGS`."""

    protocol: str
    mean: dict[str, float]
    sequences: dict[str, dict[str, float]]
    frames: dict[str, dict[str, Any]]  # for each sequence, the lists "names", "j" and "f"

    @property
    def dataset(self) -> str:
        """With its split, as in "davis16:val"."""
        return self.protocol.partition(";")[0]

    def write_json(self, path: Path, earlier: Stamps | None = None) -> None:
        """Whole or not at all. With `claim_report`'s result, a file saved since then is kept."""
        text = json.dumps(asdict(self), indent=1) + "\n"
        if "://" in str(path) or _is_stream(Path(path)):  # these cannot be renamed into place
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            return
        with staged(Path(path)) if earlier is None else staged_over(Path(path), earlier) as draft:
            draft.write_text(text)

    def table(self, per_sequence: bool = False) -> str:
        """The figures in percent, under the protocol."""
        scores = [*(self.sequences.items() if per_sequence else ()), ("mean", self.mean)]
        rows = [[name, *(f"{100 * row[key]:.1f}" for key in HEADINGS)] for name, row in scores]
        return f"{self.protocol}\n{format_table([['', *HEADINGS.values()], *rows])}"


def read_report(path: Path) -> Report:
    try:
        return Report(**json.loads(path.read_bytes()))
    except IsADirectoryError, TypeError, ValueError:
        raise InputError(f"{path}: this is no report of uvos") from None


def claim_report(path: Path) -> Stamps:
    """A report may replace an earlier one, or an empty file, and nothing else."""
    earlier = {} if path.is_dir() else stamps(path.resolve())
    if path.is_dir() or (path.exists() and path.stat().st_size):
        read_report(path)
    return earlier


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.parent in (Path("/dev"), Path("/dev/fd"))
