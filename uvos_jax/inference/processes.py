"""Steps that the processes of a `jax.distributed` job take together. One process needs none."""

import pickle
from collections.abc import Callable

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from uvos_jax.errors import InputError, Stopped


def on_every_process[Value](action: Callable[[], Value]) -> list[Value]:
    """Run `action` and return every process's result. If it fails anywhere, it fails everywhere."""
    if jax.process_count() == 1:
        return [action()]
    try:
        outcome: Value | Exception = action()
    except (InputError, OSError, Stopped) as error:
        outcome = error
    message = np.frombuffer(pickle.dumps(outcome), np.uint8)
    longest = process_allgather(np.int32(len(message))).max()
    messages = process_allgather(np.pad(message, (0, longest - len(message))))
    outcomes = [pickle.loads(message.tobytes()) for message in messages]
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes


def on_first_process[Value](action: Callable[[], Value]) -> Value:
    """Run `action` on process 0, while the others wait for its result."""
    return on_every_process(lambda: action() if jax.process_index() == 0 else None)[0]  # type: ignore[return-value]


def first_process_first[Value](action: Callable[[], Value]) -> Value:
    """Run `action` on process 0 and then on the others, which find whatever files it made."""
    results: list[Value] = []
    on_first_process(lambda: results.append(action()))
    on_every_process(lambda: None if results else results.append(action()))
    return results[0]
