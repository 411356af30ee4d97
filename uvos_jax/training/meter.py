"""Following the steps' measures, one step behind, so that the device is never left idle."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from uvos_jax.errors import InputError
from uvos_jax.training.step import Measures


class Meter:
    def __init__(self, batch_size: int) -> None:
        self.batch_size, self.alarm = batch_size, False
        self._running: tuple[int, Measures] | None = None
        self.restart()

    def restart(self) -> None:
        self._finished: list[dict[str, float]] = []
        self._since, self._waited = time.perf_counter(), 0.0

    @contextmanager
    def waiting_for_input(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._waited += time.perf_counter() - start

    def add(self, step: int, measures: Measures) -> None:
        """Wait for the step before this one."""
        self.settle()
        self._running = step, measures

    def settle(self) -> None:
        """Wait for all steps, and end the run if one was not finite."""
        if self._running:
            (step, measures), self._running = self._running, None
            figures = {name: float(value) for name, value in measures.items()}
            self.alarm |= bool(figures.pop("alarm"))
            if not all(map(math.isfinite, figures.values())):
                raise InputError(
                    f"training diverged at step {step} (loss {figures['loss']:.4g}, gradient norm "
                    f"{figures['gradient_norm']:.4g}), and nothing from then on was saved. Try "
                    "lower config.optimizer.rates."
                )
            self._finished.append(figures)

    def summary(self) -> dict[str, float]:
        """Means over the settled steps since the last restart."""
        seconds = time.perf_counter() - self._since
        means = {
            name: float(np.mean([f[name] for f in self._finished])) for name in self._finished[0]
        }
        speed = len(self._finished) * self.batch_size / seconds
        return means | {"samples_per_second": speed, "input_wait": self._waited / seconds}
