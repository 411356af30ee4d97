"""A run's record: a line on the terminal and a JSON line in `log.jsonl` for each entry."""

import json
import math
import re
import time
from pathlib import Path

import jax
import numpy as np

from uvos_jax.errors import InputError
from uvos_jax.scoring import Report
from uvos_jax.scoring.comparison import SCORES


class Logbook:
    def __init__(self, workdir: Path, total_steps: int, batch_size: int) -> None:
        self.workdir, self.total_steps, self.batch_size = workdir, total_steps, batch_size
        self.running: list[tuple[int, dict[str, jax.Array]]] = []
        self.finished: list[dict[str, float]] = []
        self.since = time.monotonic()

    def add(self, step: int, measures: dict[str, jax.Array]) -> None:
        """Take a step's measures without waiting for it, so that the device stays busy."""
        self.settle()
        self.running.append((step, measures))

    def settle(self) -> None:
        """Wait for the steps so far, and stop the run if one was not finite."""
        for step, measures in self.running:
            self.finished.append({name: float(value) for name, value in measures.items()})
            if not all(map(math.isfinite, self.finished[-1].values())):
                raise InputError(
                    f"{self.workdir}: training diverged at step {step} ({self.finished[-1]}), and "
                    "nothing from then on was saved. Try lower config.optimizer.rates."
                )
        self.running.clear()

    def write_progress(self, step: int) -> None:
        """Write the means since the last entry."""
        self.settle()
        entry = {
            name: float(np.mean([m[name] for m in self.finished])) for name in self.finished[0]
        }
        speed = len(self.finished) * self.batch_size / (time.monotonic() - self.since)
        text = f"loss {entry['loss']:.4f}  {speed:.1f} samples/s"
        self._write(step, {**entry, "samples_per_second": speed}, text)
        self.finished.clear()

    def write_validation(self, step: int, reports: list[Report]) -> None:
        """The final reports are also kept whole, for `uvos table`."""
        for report in reports:
            jf, j, f = (100 * report.mean[name] for name in ("jf", "j", "f"))
            entry = {"validation": report.mean, "protocol": report.protocol}
            self._write(step, entry, f"{report.dataset}  J&F {jf:.1f}  J {j:.1f}  F {f:.1f}")
            if step == self.total_steps:
                name = re.sub(r"[^\w-]", "-", report.dataset)
                report.write_json(self.workdir / SCORES / f"{name}.json")

    def _write(self, step: int, entry: dict[str, object], text: str) -> None:
        with (self.workdir / "log.jsonl").open("a") as file:
            print(json.dumps({"step": step, **entry}), file=file)
        print(f"step {step}/{self.total_steps}  {text}", flush=True)
        self.since = time.monotonic()
