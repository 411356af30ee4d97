"""A training example: one annotated frame, and the files that its cues come from."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from uvos_jax.cues.cache import digest
from uvos_jax.cues.pairing import with_partners
from uvos_jax.datasets import Clip
from uvos_jax.datasets.cue_files import depth_files, flow_files
from uvos_jax.media.masks import Mask
from uvos_jax.media.pictures import File


@dataclass(frozen=True)
class Example:
    frame: File
    truth: Callable[[], Mask]
    partner: File | None = None  # where its flow points to. A still has none.
    flow: tuple[File, int] | None = None  # a file that the user has, and its sign
    depth: File | None = None
    masks: tuple[File, ...] = ()  # what `truth` reads

    def digest(self) -> str:
        """Of all its files but depth."""
        files = self.frame, *self.masks, self.partner, self.flow and self.flow[0]
        return digest(filter(None, files))


def clip_examples(clip: Clip, with_flow_files: bool, with_depth_files: bool) -> Iterator[Example]:
    is_still = len(clip.frames) == 1
    flows = flow_files(clip) if with_flow_files and not is_still else {}
    depths = (depth_files(clip) if with_depth_files and not is_still else None) or {}
    for stem, partner in with_partners(clip.frames):
        if stem in clip.masks:
            yield Example(
                clip.frames[stem],
                functools.partial(clip.truth, stem),
                None if is_still else clip.frames[partner],
                flows.get(stem),
                depths.get(stem),
                clip.masks[stem],
            )
