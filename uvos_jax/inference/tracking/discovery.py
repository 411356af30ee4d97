"""Finding the objects that our map shows and no track explains."""

from collections.abc import Sequence

import numpy as np

from uvos_jax.inference.tracking import regions
from uvos_jax.inference.tracking.sam import Sam
from uvos_jax.inference.tracking.scene import Scene, Sighting
from uvos_jax.inference.tracking.track import Seed, Track

LEAST_AREA = 0.0004  # of a part, as a share of the frame
LEAST_SHARE = 0.05  # of a part, in all that our map shows
LEAST_FRAMES = 4  # that must back an object, unless the shot is very short
SEED_FRAMES = 6  # that are tried as its start
MOST_DOUBT = 6  # frames by which those that speak against an object may outnumber its backing
SURE_FRAMES = 16  # of backing, after which none speaks against it


def best_seed(sam: Sam, scenes: Sequence[Scene]) -> tuple[int, Seed] | None:
    """The frame, by its index, where SAM agrees best with the largest unexplained part."""
    parts = {index: part for index, scene in enumerate(scenes) if (part := _part(scene)).any()}
    if len(parts) < _least_frames(scenes):
        return None
    usual = np.median([regions.area(part) for part in parts.values()])

    def tried(index: int) -> tuple[float, int, Seed]:
        scene, part = scenes[index], parts[index]
        view = scene.view_of(part)
        seed = Seed.of(sam, scene, part, view, sam.encode(view.cut(scene.pixels, sam.side)))
        # A fragment of an object is easy to agree on.
        return seed.agreement * min(regions.area(part) / usual, 1) ** 0.25, index, seed

    groups = np.array_split(list(parts), min(SEED_FRAMES, -(-len(parts) // 4)))
    _, index, seed = max(tried(group[len(group) // 2]) for group in groups)
    scenes[index].dismissed |= parts[index]  # whatever comes of it, it is not tried again
    return index, seed


def try_out(
    sam: Sam, scenes: Sequence[Scene], start: int, seed: Seed
) -> tuple[Track, dict[int, Sighting]] | None:
    """Follow a seed both ways. If our map backs it, give its track and sightings by index."""
    if not seed.sighting.mask.any():
        return None
    onward, back = Track(sam, seed), Track(sam, seed)
    sightings, backed, doubts = {start: seed.sighting}, 1, 0
    for step in sorted(set(range(len(scenes))) - {start}, key=lambda index: abs(index - start)):
        track, scene = onward if step > start else back, scenes[step]
        if not track.has_ended and (sighting := track.follow(scene)):
            sightings[step] = sighting
            backed += sighting.is_backed
            # An empty map says nothing: the object may be at rest.
            doubts += not sighting.is_backed and scene.found.any()
            if doubts > backed + MOST_DOUBT and backed < SURE_FRAMES:
                break
    if backed >= max(_least_frames(scenes), min(doubts, SURE_FRAMES)):
        return onward, sightings
    for index, sighting in sightings.items():
        scenes[index].dismissed |= regions.parts_touching(scenes[index].unexplained(), sighting.mask)
    return None


def _least_frames(scenes: Sequence[Scene]) -> int:
    return min(LEAST_FRAMES, (len(scenes) + 1) // 2)


def _part(scene: Scene) -> np.ndarray:
    part = regions.largest_part(scene.unexplained() & ~scene.dismissed)
    least = max(LEAST_AREA * part.size, LEAST_SHARE * regions.area(scene.found))
    return part if regions.area(part) >= least else np.zeros_like(part)
