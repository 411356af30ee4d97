"""Runs beside the published figures."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from uvos_jax.errors import InputError
from uvos_jax.scoring.published import INNER_FRAMES, PUBLISHED, SEQUENCES
from uvos_jax.scoring.report import HEADINGS, Report, format_table, read_report

# In a work directory.
SETTINGS = "settings.json"
SCORES = "scores"

_MEASURES = ("jf", "j", "f", "s", "max_f", "mae")


def compare(runs: Iterable[Path]) -> str:
    """A row for each report, and under it the figures of the paper's row that its config names."""
    rows = [["run", "data set", *(HEADINGS[key] for key in _MEASURES), ""]]

    def add(label: str, dataset: str, percent: Mapping[str, float], note: str = "") -> None:
        figures = (f"{percent[key]:.1f}" if key in percent else "-" for key in _MEASURES)
        rows.append([label, dataset, *figures, note])

    for run in runs:
        if not run.exists():
            raise InputError(f"{run}: no such file or folder")
        files = sorted((run / SCORES).glob("*.json")) if run.is_dir() else [run]
        if not files:
            add(f"{run} (no scores yet)", "-", {})
        paper_row = _paper_row(run)
        for report in map(read_report, files):
            percent = {key: 100 * value for key, value in report.mean.items()}
            add(str(run), report.dataset, percent, _shortfall(report))
            name, _, split = report.dataset.partition(":")
            figures = PUBLISHED.get(paper_row, {}).get(name)
            if figures and split in ("", "val", "Testset", "Easy-35"):
                add(f"  published: {paper_row}", "", figures)
    return format_table(rows)


def _shortfall(report: Report) -> str:
    """A note if the report covers less than the published data set."""
    frames = sum(len(sequence["names"]) for sequence in report.frames.values())
    for count, whole, unit in (
        (len(report.sequences), SEQUENCES, "sequences"),
        (frames, INNER_FRAMES, "frames"),
    ):
        if count < whole.get(report.dataset, 0):
            return f"only {count:,} of {whole[report.dataset]:,} {unit}"
    return ""


def _paper_row(run: Path) -> str:
    try:
        return json.loads((run / SETTINGS).read_bytes()).get("paper_row") or ""
    except FileNotFoundError, NotADirectoryError:
        return ""
    except ValueError as error:
        raise InputError(f"{run / SETTINGS}: the file is not valid JSON ({error})") from None
