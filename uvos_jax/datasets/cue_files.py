"""Finding the flow and depth files that a data set already has."""

from collections.abc import Iterator
from pathlib import Path

from uvos_jax.datasets.clip import Clip
from uvos_jax.errors import InputError, refuse_all
from uvos_jax.media.flow_files import FLOW_SUFFIXES
from uvos_jax.media.pictures import list_pictures

FLOW_FOLDERS = ("JPEGFlows", "flow", "Flow")
DEPTH_FOLDERS = ("Depth", "depth")


def _folder(clip: Clip, kinds: tuple[str, ...]) -> Path | None:
    return next((f for kind in kinds if (f := clip.cue_home / kind / clip.cue_path).is_dir()), None)


def files_of(clip: Clip) -> Iterator[Path]:
    """All that is read for a clip: its masks, its frames and the folders of its cues."""
    for masks in clip.masks.values():
        yield from masks
    yield from clip.frames.values()
    yield from filter(None, (_folder(clip, kinds) for kinds in (FLOW_FOLDERS, DEPTH_FOLDERS)))


def depth_files(clip: Clip) -> dict[str, Path] | None:
    """Each frame's depth map by stem, or None if the clip has no depth folder."""
    if not (folder := _folder(clip, DEPTH_FOLDERS)):
        return None
    files = list_pictures(folder)
    refuse_all(
        f"{folder} is incomplete:", [f"no depth for {s}" for s in clip.frames if s not in files]
    )
    return files


def has_flow_files(clip: Clip) -> bool:
    return _folder(clip, FLOW_FOLDERS) is not None


def flow_files(clip: Clip) -> dict[str, tuple[Path, int]]:
    """Each frame's flow file by stem, and the sign to give its vectors.

    A file is named after its frame, or after the pair (`00000_00001`). Without a file of its own,
    the last frame takes the one before it, reversed.
    """
    if not (folder := _folder(clip, FLOW_FOLDERS)):
        expected = clip.cue_home / FLOW_FOLDERS[0] / clip.cue_path
        raise InputError(
            f"{expected}: no such folder, and the flow is to come from files. To have it "
            "estimated, pass --flow dis (to train, --config.flow=dis)."
        )
    files, stems = list_pictures(folder, FLOW_SUFFIXES), list(clip.frames)
    found: dict[str, tuple[Path, int]] = {}
    for stem, following in zip(stems, [*stems[1:], ""], strict=True):
        if path := files.get(stem) or files.get(f"{stem}_{following}"):
            found[stem] = path, 1
    refuse_all(
        f"{folder} is incomplete:",
        [f"no flow for {s}" for s in stems[:-1] or stems if s not in found],
    )
    if stems[-1] not in found:
        found[stems[-1]] = found[stems[-2]][0], -1
    return found
