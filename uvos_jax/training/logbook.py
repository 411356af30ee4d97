"""A run's record: the terminal, `log.jsonl`, TensorBoard and the final reports."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict
from tensorboardX import SummaryWriter

from uvos_jax.errors import refuse_all
from uvos_jax.scoring import Report
from uvos_jax.scoring.comparison import SCORES, SETTINGS
from uvos_jax.weights.description import to_plain

LOG = "log.jsonl"
REMOTE_SECONDS = 5  # between rewrites of the log in an object store, which allows one a second


def refuse_others_files(workdir: epath.Path) -> None:
    """A run's settings are written first, so a log or scores without them are someone else's."""
    settings = workdir / SETTINGS
    text = settings.read_bytes() if settings.exists() else b""
    if text.startswith(b"{\n") and b'\n "backbone_weights": ' in text:
        return
    paths = [settings] * bool(text) + [workdir / LOG, workdir / SCORES]
    refuse_all(
        f"{workdir}: training would replace files that are not its own; choose a new --workdir:",
        [str(path) for path in paths if path.exists()],
    )


class Logbook:
    """One process keeps it. Entries past `first_step`, which a crash has undone, are dropped."""

    def __init__(
        self, workdir: epath.Path, config: ConfigDict, first_step: int, total: int
    ) -> None:
        self.workdir, self.total, self.file = workdir, total, workdir / LOG
        self._unwritten, self._written_at = "", time.monotonic()
        (workdir / SETTINGS).write_text(json.dumps(to_plain(config.to_dict()), indent=1) + "\n")
        # Matching, not parsing, so that a line that a kill cut short is dropped too.
        old = re.finditer(
            r'(?m)^\{"step": (\d+).*\}\n', self.file.read_text() if self.file.exists() else ""
        )
        kept = (line[0] for line in old if first_step and int(line[1]) <= first_step)
        self.file.write_text("".join(kept))
        self.board = SummaryWriter(
            str(workdir / "tensorboard"), purge_step=first_step + 1, flush_secs=30
        )

    def progress(self, step: int, figures: Mapping[str, float]) -> None:
        text = "loss {loss:.4f}  {samples_per_second:.1f} samples/s  input wait {input_wait:.0%}"
        self._write(step, figures, text.format(**figures))
        for name, value in figures.items():
            self.board.add_scalar(f"train/{name}", value, step)

    def validation(self, step: int, report: Report) -> None:
        jf, j, f = (100 * report.mean[name] for name in ("jf", "j", "f"))
        entry = {"validation": report.mean, "protocol": report.protocol}
        self._write(step, entry, f"{report.dataset}  J&F {jf:.1f}  J {j:.1f}  F {f:.1f}")
        label = re.sub(r"[^\w-]", "-", report.dataset)
        for name, value in report.mean.items():
            self.board.add_scalar(f"{label}/{name}", value, step)
        if step == self.total:  # kept whole, for `uvos table`
            report.write_json(self.workdir / SCORES / f"{label}.json")  # type: ignore[arg-type]

    def picture(self, step: int, label: str, pixels: np.ndarray) -> None:
        self.board.add_image(label, pixels, step, dataformats="HWC")

    def close(self) -> None:
        self.board.close()
        if self._unwritten:
            time.sleep(max(self._written_at + 1 - time.monotonic(), 0))
            self._rewrite()

    def _rewrite(self) -> None:
        self.file.write_text(self.file.read_text() + self._unwritten)
        self._unwritten, self._written_at = "", time.monotonic()

    def _write(self, step: int, entry: Mapping[str, Any], text: str) -> None:
        line = json.dumps({"step": step, **entry}) + "\n"
        if "://" in str(self.file):  # object stores cannot append
            self._unwritten += line
            if time.monotonic() - self._written_at >= REMOTE_SECONDS:
                self._rewrite()
        else:
            with self.file.open("a") as file:
                file.write(line)
        print(f"step {step}/{self.total}  {text}", flush=True)
