"""Cues on disk, keyed by the bytes of their source files and by their estimator."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uvos_jax.cache_limit import mark_used
from uvos_jax.media.pictures import File
from uvos_jax.progress import track
from uvos_jax.runtime.threads import map_ahead, map_batches
from uvos_jax.storage import cache_folder, staged


def digest(files: Iterable[File]) -> str:
    parts = (hashlib.sha256(file.read_bytes()).digest() for file in files)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]


def precision_mark(dtype: np.dtype) -> str:
    """For the key of an estimator that computes in this type."""
    return "" if dtype == np.float32 else f"-{dtype.name}"


@dataclass(frozen=True)
class CueCache[Item]:
    """Float16 arrays, made by `compute` the first time that they are asked for.

    Attributes:
        key: names the estimator and its settings.
        sources: the files that an item's cue depends on.
    """

    key: str
    sources: Callable[[Item], Iterable[File]]
    compute: Callable[[list[Item]], Iterable[np.ndarray]]

    def path(self, item: Item) -> Path:
        name = digest(self.sources(item))
        return cache_folder() / "cues" / self.key / name[:2] / f"{name}.npy"

    def __call__(self, items: Sequence[Item]) -> list[np.ndarray]:
        paths = [self.path(item) for item in items]
        cues = {path: cue for path in paths if (cue := _read(path)) is not None}
        missing = {path: item for path, item in zip(paths, items, strict=True) if path not in cues}
        if missing:
            for path, cue in zip(missing, self.compute(list(missing.values())), strict=True):
                cues[path] = cue.astype(np.float16)
                with staged(path) as draft:
                    np.save(draft, cues[path])
        return [cues[path] for path in paths]

    def fill(self, items: Sequence[Item], batch_size: int, threads: int | None, label: str) -> int:
        """Compute what is missing, in full batches, and return how much that was."""
        present = map_ahead(lambda item: mark_used(self.path(item)), items)
        missing = [item for item, known in zip(items, present, strict=True) if not known]
        done = map_batches(self, missing, batch_size, threads)
        return sum(1 for _ in track(done, label, len(missing), "frames"))


def _read(path: Path) -> np.ndarray | None:
    try:
        return np.load(path)
    except FileNotFoundError, EOFError, ValueError:  # absent, or cut short by a power loss
        return None
