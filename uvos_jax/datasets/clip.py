"""One sequence of a data set: its frames, and the masks and cues that go with them by name."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from uvos_jax.errors import InputError
from uvos_jax.media.masks import Mask, read_mask
from uvos_jax.media.pictures import list_pictures


@dataclass(frozen=True)
class Clip:
    """A still is a clip of one frame.

    Attributes:
        frames: files by stem, in order.
        masks: the mask files of each annotated frame, by the frame's stem.
        cue_home, cue_path: cues of a kind lie in `cue_home / kind / cue_path`.
        read_mask: decodes one mask file.
        problems: what was found wrong while listing. `open_dataset` reports them together.
    """

    name: str
    frames: Mapping[str, Path]
    masks: Mapping[str, tuple[Path, ...]]
    cue_home: Path
    cue_path: str = ""
    read_mask: Callable[[Path], Mask] = read_mask
    problems: list[str] = field(default_factory=list)

    @property
    def annotated(self) -> list[str]:
        return [stem for stem in self.frames if stem in self.masks]

    def truth(self, stem: str) -> Mask:
        """A frame's objects, merged."""
        first, *others = map(self.read_mask, self.masks[stem])
        for path, other in zip(self.masks[stem][1:], others, strict=True):
            if other.levels.shape != first.levels.shape:
                raise InputError(f"{path}: its size differs from that of {self.masks[stem][0]}")
            first = first._replace(levels=np.maximum(first.levels, other.levels))
        return first


def clip_from_folders(
    name: str,
    frame_folder: Path,
    mask_folders: Iterable[Path],
    cue_home: Path,
    cue_path: str = "",
    *,
    dense: bool = True,
) -> Clip:
    """Pair frames with masks by stem. With `dense`, every frame must have a mask."""
    problems: list[str] = []

    def pictures(folder: Path) -> dict[str, Path]:
        try:
            found = list_pictures(folder)
        except InputError as error:
            problems.append(str(error))
            return {}
        if not found:
            problems.append(f"{folder}: {'no pictures' if folder.is_dir() else 'no such folder'}")
        return found

    frames = pictures(frame_folder)
    masks: dict[str, tuple[Path, ...]] = {}
    for folder in mask_folders:
        found = pictures(folder)
        for stem, path in found.items():
            masks[stem] = (*masks.get(stem, ()), path)
        if frames and found:
            problems += [f"{found[s]}: no frame of this name" for s in found if s not in frames]
            if dense:
                problems += [f"{folder}: no mask for frame {s}" for s in frames if s not in found]
    return Clip(name, frames, masks, cue_home, cue_path, problems=problems)
