"""The tracking stage: it takes each shot in overlapping stretches."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from uvos_jax.inference.record import Record
from uvos_jax.inference.tracking.discovery import best_seed, try_out
from uvos_jax.inference.tracking.merging import REST, merge
from uvos_jax.inference.tracking.sam import Sam
from uvos_jax.inference.tracking.scene import Scene
from uvos_jax.inference.tracking.track import Track

STRETCH = 48  # frames that are held at once, repeats included
OVERLAP = 16  # of those, the last wait for the next stretch, whose new objects may reach back
MOST_OBJECTS = 8  # at a time
MOST_FAILURES = 3  # of seeds, in a stretch


def track_objects(records: Iterable[Record], sam: Sam) -> Iterator[Record]:
    """Give each record its `objects`, and their maximum as its `logits`."""
    shot, size = _Shot(sam), None
    for record in records:
        if record.after_cut or record.frame.pixels.shape != size:
            yield from shot.release()
            shot, size = _Shot(sam), record.frame.pixels.shape
        shot.add(record)
        if len(shot.held) == STRETCH:
            yield from shot.release(keep=OVERLAP)
    yield from shot.release()


class _Shot:
    def __init__(self, sam: Sam) -> None:
        self.held: deque[tuple[Record, Scene | None]] = deque()  # a repeat has no scene
        self._sam = sam
        self._tracks: dict[int, Track] = {}
        self._unused_ids = deque(range(1, REST))
        self._shown: tuple[np.ndarray, dict[int, np.ndarray]] | None = None

    def add(self, record: Record) -> None:
        """Carry the tracks on to this frame."""
        scene = None if record.repeats else Scene(record)
        self.held.append((record, scene))
        if not scene:
            return
        # Where two tracks claim one object, the surer keeps it.
        for number, track in sorted(self._tracks.items(), key=lambda item: -item[1].quality):
            if sighting := track.follow(scene):
                scene.sightings[number] = sighting
            self._keep_if_alive(number, track)

    def release(self, keep: int = 0) -> Iterator[Record]:
        self._discover([scene for _, scene in self.held if scene])
        while len(self.held) > keep:
            record, scene = self.held.popleft()
            self._shown = merge(scene) if scene else self._shown
            assert self._shown
            record.logits, record.objects = self._shown
            yield record

    def _discover(self, scenes: list[Scene]) -> None:
        failures = 0
        while scenes and failures < MOST_FAILURES and len(self._tracks) < MOST_OBJECTS:
            if not (start := best_seed(self._sam, scenes)):
                return
            if not (found := try_out(self._sam, scenes, *start)):
                failures += 1
                continue
            track, sightings = found
            number = self._unused_ids.popleft()
            for index, sighting in sightings.items():
                scenes[index].sightings[number] = sighting
            self._keep_if_alive(number, track)

    def _keep_if_alive(self, number: int, track: Track) -> None:
        self._tracks[number] = track
        if track.has_ended:
            del self._tracks[number]
            self._unused_ids.append(number)
