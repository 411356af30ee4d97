"""The record of one frame. A stage of the segmenter takes a stream of them and fills them in."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from uvos_jax.cues.change import thumbnail
from uvos_jax.cues.resample import Size, resize_picture
from uvos_jax.inference.links import Link
from uvos_jax.media.footage import Frame
from uvos_jax.runtime.threads import map_batches


@dataclass
class Record:
    """It holds other frames' pictures and never their records, which would chain a whole video."""

    frame: Frame
    picture: np.ndarray  # at the network's size
    thumbnail: np.ndarray

    # From `pair_up`.
    after_cut: bool = False
    repeats: bool = False  # it shows nothing new, so it is not judged and keeps the last mask
    number: int = 0  # among the judged frames of its shot
    partner: np.ndarray | None = None  # the picture that its flow points to
    following: np.ndarray | None = None  # the next judged picture, if steadying may reach it

    link: Link | None = None  # to `following`
    carried: bool = False  # it lies between key frames, whose logits it gets along the links
    flow: np.ndarray | None = None  # the cues last until the network has seen them
    depth: np.ndarray | None = None
    logits: np.ndarray | None = None
    objects: dict[int, np.ndarray] | None = None  # from tracking: the logits of each id

    @classmethod
    def of(cls, frame: Frame, size: Size) -> Record:
        picture = resize_picture(frame.pixels, size)
        return cls(frame, picture, thumbnail(picture))

    @property
    def size(self) -> Size:
        return self.picture.shape[0], self.picture.shape[1]

    @property
    def is_key(self) -> bool:
        """Whether the network sees it."""
        return not (self.repeats or self.carried)


def on_key_frames(
    work: Callable[[list[Record]], None],
    records: Iterable[Record],
    batch_size: int = 1,
    threads: int | None = None,
    gap: int = 1,
) -> Iterator[Record]:
    """Run `work` on batches of the key frames, of which about one in `gap` is expected.

    The other frames take up places too, which bounds memory.
    """

    def run(stretch: list[Record]) -> list[Record]:
        keys = [record for record in stretch if record.is_key]
        for start in range(0, len(keys), batch_size):
            work(keys[start : start + batch_size])
        return stretch

    return map_batches(run, records, batch_size * gap, threads)
