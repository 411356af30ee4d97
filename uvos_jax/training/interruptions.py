"""What can end a run early: a signal, or a file that cannot be read."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from uvos_jax.errors import InputError
from uvos_jax.inference.processes import on_every_process
from uvos_jax.training.input.augmentation import Sample


@contextmanager
def deferred_signals() -> Iterator[threading.Event]:
    """SIGTERM and Ctrl-C only set the event. A second Ctrl-C acts at once."""
    received, previous = threading.Event(), {}

    def note(number: int, _frame: Any) -> None:
        received.set()
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)

    if threading.current_thread() is threading.main_thread():
        previous = {
            number: signal.signal(number, note) for number in (signal.SIGTERM, signal.SIGINT)
        }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)


class Feed:
    """Batches whose errors wait for `raise_error`, since the other processes wait in the step.

    After an error it repeats the last batch, and nothing from then on may be saved.
    """

    def __init__(self, batches: Iterator[Sample]) -> None:
        self.batches = batches
        self.error: Exception | None = None
        self.advance()
        self.raise_error()

    def advance(self) -> None:
        try:
            if not self.error:
                self.batch = next(self.batches)
        except (InputError, OSError) as error:
            self.error = error

    def raise_error(self) -> None:
        """All processes call this together, and all raise if one has failed."""

        def check() -> None:
            if self.error:
                raise self.error

        on_every_process(check)
