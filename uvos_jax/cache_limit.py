"""Keeping the cache within its size, by deleting what was used longest ago."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from uvos_jax.errors import InputError
from uvos_jax.storage import cache_folder

DEFAULT_GB = 50
COMPILED_BYTES = 2e9  # a limit of their own, as `segment` fills no other part
# The files that we keep there. `UVOS_CACHE` may name a folder that holds others too.
COMPILED = "compiled/*-cache"
ALL_FILES = (COMPILED, "cues/*/??/*.npy", "views/*/??/*.safetensors")
_CLOCK_SKEW = 60  # seconds, between this host and a file server


def mark_used(file: Path) -> bool:
    """Returns whether it exists."""
    with suppress(OSError):  # absent, or in a cache that is shared read-only
        os.utime(file)
    return file.exists()


@contextmanager
def within_limit() -> Iterator[None]:
    """Around the filling of caches. What that writes or marks as used stays, whatever its size."""
    start, text = time.time() - _CLOCK_SKEW, os.environ.get("UVOS_CACHE_GB") or str(DEFAULT_GB)
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"UVOS_CACHE_GB is a number of gigabytes, not {text!r}")
    yield
    trim(ALL_FILES, 1e9 * float(text), spare_since=start)


def trim(patterns: Sequence[str], limit: float, spare_since: float = math.inf) -> None:
    """Delete the oldest of the cache's files that match, until they take `limit` bytes."""
    files = []
    for file in (file for pattern in patterns for file in cache_folder().glob(pattern)):
        with suppress(FileNotFoundError):  # another job trims too
            status = file.stat()
            files.append((status.st_mtime, status.st_size, file))
    excess = sum(size for _, size, _ in files) - limit
    for used, size, file in sorted(files):
        if excess <= 0 or used >= spare_since:
            break
        with suppress(OSError):
            file.unlink()
        excess -= size
