"""Finding the objects that our map shows and no track explains."""

import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np

from uvos_jax.inference.tracking import regions
from uvos_jax.inference.tracking.sam import Sam
from uvos_jax.inference.tracking.scene import Scene, Sighting
from uvos_jax.inference.tracking.track import PATIENCE_EARNED, Crop, Seed, Track

LEAST_AREA = 0.0002  # of a part, as a share of the frame
LEAST_SHARE = 0.05  # of a part, in all that our map shows
FAINT = 1.5  # a mean logit
SEED_FRAMES = 6  # that are tried as its start

LEAST_FRAMES = 4  # that must vote for an object, unless the shot is very short
SURE_FRAMES = 16  # for it, with which no number against it counts
HOPELESS = 6  # the lead of those against, at which its trial stops


def best_seed(sam: Sam, scenes: Sequence[Scene]) -> tuple[int, Seed] | None:
    """The frame, by its index, where SAM agrees best with the largest unexplained part."""
    parts = {index: part for index, scene in enumerate(scenes) if (part := _part(scene)).any()}
    if len(parts) < _least_frames(scenes):
        return None
    usual = np.median([regions.area(part) for part in parts.values()])
    side = statistics.mode(scenes[index].side_for(part) for index, part in parts.items())

    def tried(index: int) -> tuple[float, int, Seed]:
        scene, part = scenes[index], parts[index]
        seed = Seed.of(sam, scene, part, Crop.of(sam, scene, scene.view_of(part), side))
        # A fragment of an object is easy to agree on.
        return seed.agreement * min(regions.area(part) / usual, 1) ** 0.25, index, seed

    groups = np.array_split(list(parts), min(SEED_FRAMES, -(-len(parts) // 4)))
    _, index, seed = max(tried(group[len(group) // 2]) for group in groups)
    scenes[index].tried |= parts[index]
    return index, seed


def try_out(
    sam: Sam, scenes: Sequence[Scene], start: int, seed: Seed
) -> tuple[Track, dict[int, Sighting]] | None:
    """Follow a seed both ways. If the frames vote for it, give its track and sightings by index."""
    if not seed.sighting.mask.any():
        return None
    onward, back = Track(sam, seed), Track(sam, seed)
    sightings, votes = {start: seed.sighting}, Counter([_vote(scenes[start], seed.sighting)])

    def is_outvoted(by: int) -> bool:
        return votes[False] > votes[True] + by and votes[True] < SURE_FRAMES

    for index in sorted(set(range(len(scenes))) - {start}, key=lambda index: abs(index - start)):
        track, other = (onward, back) if index > start else (back, onward)
        if not track.has_ended and (sighting := track.follow(scenes[index])):
            sightings[index] = sighting
            other.earn(PATIENCE_EARNED * sighting.is_backed)  # it is the same object
            votes[_vote(scenes[index], sighting)] += 1
            if is_outvoted(by=HOPELESS):
                break
    if votes[True] >= _least_frames(scenes) and not is_outvoted(by=0):
        return onward, sightings
    for index, sighting in sightings.items():
        scene = scenes[index]
        scene.tried |= regions.parts_touching(scene.unexplained(), sighting.mask)
        scene.refuted |= sighting.mask & is_outvoted(by=0)
    return None


def _vote(scene: Scene, sighting: Sighting) -> bool | None:
    """Whether this frame's map takes the object for a subject. A map with none does not say."""
    if not sighting.is_backed:
        has_subject = any(other.is_backed for other in scene.sightings.values())
        elsewhere = regions.area(scene.found & ~sighting.mask)
        return False if has_subject or elsewhere > regions.area(sighting.mask) / 2 else None
    is_refuted = regions.share(sighting.mask, scene.refuted) > 0.5
    return not (is_refuted or _is_bystander(scene, sighting.mask))


def _is_bystander(scene: Scene, mask: np.ndarray) -> bool:
    """Whether it is faint in our map, and far smaller than an object that is tracked."""
    return bool(scene.dwarfs(regions.area(mask)) and scene.logits[mask].mean() < FAINT)


def _least_frames(scenes: Sequence[Scene]) -> int:
    return min(LEAST_FRAMES, (len(scenes) + 1) // 2)


def _part(scene: Scene) -> np.ndarray:
    part = regions.largest_part(scene.unexplained() & ~scene.tried)
    least = max(LEAST_AREA * part.size, LEAST_SHARE * regions.area(scene.found))
    is_worth_trying = regions.area(part) >= least and not _is_bystander(scene, part)
    return part & is_worth_trying
