"""The data sets by name: how each is recognised, split and scored, and where to get it."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from uvos_jax.datasets import layouts
from uvos_jax.datasets.clip import Clip
from uvos_jax.datasets.lists import subfolders
from uvos_jax.errors import InputError, refuse_all


@dataclass(frozen=True)
class Layout:
    """
    Attributes:
        read: lists the clips of a split.
        folder: the usual name of the data set's folder. Any other name works too.
        marks: paths, with wildcards, of which any one shows that a folder has this layout.
        train, test: the default splits.
        drop_ends: leave the first and last annotated frame out of J and F.
        source: where to get it.
    """

    read: Callable[[Path, str], Iterable[Clip]]
    folder: str
    marks: tuple[str, ...]
    train: str
    test: str
    drop_ends: bool
    source: str


_OWN_MARKS = ("frames", "train/frames", "val/frames")

LAYOUTS = {
    "davis16": Layout(
        layouts.davis16, "DAVIS2016", ("ImageSets/480p",), "train", "val", True,
        "DAVIS-data.zip from https://davischallenge.org/davis2016/code.html",
    ),
    "davis17": Layout(
        layouts.davis17, "DAVIS2017", ("ImageSets/2017",), "train", "val", True,
        "the 480p TrainVal archive from https://davischallenge.org/davis2017/code.html",
    ),
    "youtubevos": Layout(
        layouts.youtube_vos, "YouTubeVOS", ("train/meta.json", "valid/meta.json"), "train", "valid",
        False, "train.zip from https://youtube-vos.org/dataset/vos/",
    ),
    "fbms": Layout(
        layouts.fbms, "FBMS", ("Testset", "Trainingset"), "Trainingset", "Testset", False,
        "both FBMS-59 archives from https://lmb.informatik.uni-freiburg.de/resources/datasets/",
    ),
    "davsod": Layout(
        layouts.davsod, "DAVSOD", ("*/*/GT_object_level",), "Training Set", "Easy-35", True,
        "the data set from https://github.com/DengPingFan/DAVSOD",
    ),
    "visal": Layout(
        layouts.visal, "ViSal", ("*/ground-truth",), "", "", False,
        "ViSal as repacked at https://github.com/DengPingFan/DAVSOD",
    ),
    "segtrack": Layout(
        layouts.segtrack, "SegTrackv2", ("ImageSets/all.txt",), "all", "all", False,
        "SegTrackv2.zip from https://web.engr.oregonstate.edu/~lif/SegTrack2/dataset.html",
    ),
    "duts": Layout(
        layouts.duts, "DUTS-TR", ("DUTS-{split}-Image",), "TR", "TE", False,
        "DUTS-TR.zip (or DUTS-TE.zip, to test) from http://saliencydetection.net/duts/",
    ),
    "folders": Layout(
        layouts.folders, "my_clips", (*_OWN_MARKS, "{split}/frames"), "train", "val", False, "",
    ),
    "generated": Layout(layouts.folders, "generated", _OWN_MARKS, "train", "val", True, ""),
    "truth": Layout(
        layouts.truth_only, "truth", ("*/*.*",), "", "", True,
        "true masks in a folder for each clip",
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Dataset:
    name: str  # with its split, as in "davis16:val"
    clips: list[Clip]
    drop_ends: bool


def data_folder(data: str | Path | None) -> Path:
    return Path(data or os.environ.get("UVOS_DATA") or "data").expanduser()


def open_dataset(
    name: str, data: str | Path | None = None, *, training: bool = False, check: bool = True
) -> Dataset:
    """List the clips of "davis16" or "davis16:train". Without a split, `training` chooses it.

    With `check`, a data set with files missing is refused, so that nothing covers only a part.
    """
    kind, _, split = name.partition(":")
    if kind not in LAYOUTS:
        raise InputError(f"unknown data set {kind!r}; choose from {', '.join(LAYOUTS)}")
    layout = LAYOUTS[kind]
    split = split or (layout.train if training else layout.test)
    if kind == "generated":
        from uvos_jax.datasets.generated import ensure_generated  # only this needs OpenCV

        root = ensure_generated(data_folder(data) / layout.folder)
    else:
        root = _find(kind, split, data_folder(data))

    clips = list(layout.read(root, split))
    if not clips:
        raise InputError(f"{root}: {kind} has no sequences in the split {split!r}")
    if check:
        refuse_all(f"{root} is incomplete:", [p for clip in clips for p in clip.problems])
    return Dataset(f"{kind}:{split}".rstrip(":"), clips, layout.drop_ends)


def _find(kind: str, split: str, data: Path) -> Path:
    """`data` itself, or the one folder in it that has the layout."""
    layout = LAYOUTS[kind]

    def fits(folder: Path) -> bool:
        marks = (mark.format(split=split) for mark in layout.marks)
        return any(any(folder.glob(m)) if "*" in m else (folder / m).exists() for m in marks)

    for folder in (data / layout.folder, data):
        if fits(folder):
            return folder
    found = [folder for folder in subfolders(data) if os.access(folder, os.R_OK) and fits(folder)]
    if len(found) > 1:
        names = " and ".join(folder.name for folder in found)
        raise InputError(f"{data}: {names} could each be {kind}; pass one of them as --data")
    if not found and kind == "folders":
        raise InputError(
            f"{data}: there is no frames/ in it. Pass --data a folder with your pictures in "
            "frames/ and their masks in masks/, each with a subfolder for every clip."
        )
    if not found:
        mark = data / layout.folder / layout.marks[0].format(split=split)
        raise InputError(
            f"{kind} is not in {data}. Get {layout.source}, and unpack it so that {mark} exists. "
            "To look in another folder, pass --data or set UVOS_DATA."
        )
    return found[0]
