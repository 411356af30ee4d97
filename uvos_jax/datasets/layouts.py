"""Each data set's layout, as a function from its folder and a split to clips."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from uvos_jax.datasets.clip import Clip, clip_from_folders
from uvos_jax.datasets.holding_out import hold_out
from uvos_jax.datasets.lists import read_lines, subfolders
from uvos_jax.errors import InputError
from uvos_jax.media.masks import Mask, hard_mask
from uvos_jax.media.pictures import list_pictures, read_frame


def _davis_clip(root: Path, name: str) -> Clip:
    inner = f"480p/{name}"
    frames, masks = root / "JPEGImages" / inner, root / "Annotations" / inner
    return clip_from_folders(name, frames, [masks], root, inner)


def davis16(root: Path, split: str) -> Iterator[Clip]:
    """`holdout` is every fifth sequence of `train`, and `fit` the rest, unless they have lists."""
    listing = root / "ImageSets/480p" / f"{split}.txt"
    if split in ("fit", "holdout") and not listing.exists():
        train = sorted(davis16(root, "train"), key=lambda clip: clip.name)
        held = {clip.name for clip in davis16(root, "holdout")} if split == "fit" else None
        yield from train[::5] if held is None else (c for c in train if c.name not in held)
        return
    listed: dict[str, list[str]] = {}
    for line in read_lines(listing):
        if not (entry := re.search(r"JPEGImages[/\\]480p[/\\](.+?)[/\\](.+?)\.\w+(\s|$)", line)):
            raise InputError(f"{listing}: {line!r} is not like /JPEGImages/480p/bear/00000.jpg")
        listed.setdefault(entry[1], []).append(entry[2])
    for name, stems in listed.items():
        clip = _davis_clip(root, name)
        lost = [stem for stem in stems if clip.frames and stem not in clip.frames]
        clip.problems.extend(f"{listing}: frame {name}/{stem} does not exist" for stem in lost)
        yield clip


def davis17(root: Path, split: str) -> Iterator[Clip]:
    for name in dict.fromkeys(read_lines(root / "ImageSets/2017" / f"{split}.txt")):
        yield _davis_clip(root, name)


def youtube_vos(root: Path, split: str) -> Iterator[Clip]:
    for frames in subfolders(root / split / "JPEGImages"):
        masks = root / split / "Annotations" / frames.name
        yield clip_from_folders(
            frames.name, frames, [masks], root / split, frames.name, dense=False
        )


# Where the public loaders cut FBMS's older grey labels, as a share of white.
_FBMS_CUTS = {"marple2": 0.4, "marple7": 0.05}


def read_fbms_label(path: Path, cut: float = 0.1) -> Mask:
    """Newer labels (`.ppm`) are colours on white, older ones (`.pgm`) greys on black."""
    pixels = read_frame(path)
    on_white = path.suffix.lower() == ".ppm"
    return hard_mask((pixels < 255).any(-1) if on_white else pixels[..., 0] > 255 * cut)


def fbms(root: Path, split: str) -> Iterator[Clip]:
    for home in subfolders(root / split):
        clip = clip_from_folders(home.name, home, [], home)
        definition = home / "GroundTruth" / f"{home.name}Def.dat"
        try:
            text = "\n".join(read_lines(definition))
        except InputError as error:
            yield replace(clip, problems=[*clip.problems, str(error)])
            continue
        masks: dict[str, tuple[Path, ...]] = {}
        for label, frame in re.findall(
            r"(?i)^File name:\n(.+)\nInput file name:\n(.+)", text, re.M
        ):
            # The colour label wins: a `.pgm` beside it is a confidence map.
            plain = definition.with_name(label)
            coloured = plain.with_stem(plain.stem.removesuffix("_gt") + "_gt").with_suffix(".ppm")
            path, stem = coloured if coloured.exists() else plain, Path(frame).stem
            masks[stem] = (path,)
            if not path.exists() or stem not in clip.frames:
                lost = frame if path.exists() else label
                clip.problems.append(f"{definition}: {lost} does not exist")
        stated = re.search(r"(?i)labeled frames for this shot:\n(\d+)", text)
        if not stated or int(stated[1]) != len(masks):
            clip.problems.append(f"{definition}: the list of labels is truncated or damaged")
        reader = functools.partial(read_fbms_label, cut=_FBMS_CUTS.get(home.name, 0.1))
        yield replace(clip, masks=masks, read_mask=reader)


def davsod(root: Path, split: str) -> Iterator[Clip]:
    for home in subfolders(root / split):
        yield clip_from_folders(home.name, home / "Imgs", [home / "GT_object_level"], home)


def visal(root: Path, split: str) -> Iterator[Clip]:
    for home in subfolders(root / split):
        yield clip_from_folders(
            home.name, home / "Imgs", [home / "ground-truth"], home, dense=False
        )


def segtrack(root: Path, split: str) -> Iterator[Clip]:
    listing = root / "ImageSets" / f"{split}.txt"
    for name in dict.fromkeys(line.lstrip("*") for line in read_lines(listing)):
        truth = root / "GroundTruth" / name
        frames, objects = root / "JPEGImages" / name, subfolders(truth) or [truth]
        yield clip_from_folders(name, frames, objects, root, name, dense=False)


def duts(root: Path, split: str) -> Iterator[Clip]:
    images, masks = root / f"DUTS-{split}-Image", root / f"DUTS-{split}-Mask"
    stills = clip_from_folders(root.name, images, [masks], root)
    if stills.problems:
        yield stills
    else:
        for stem, image in stills.frames.items():
            yield Clip(stem, {stem: image}, {stem: stills.masks[stem]}, root)


def folders(root: Path, split: str) -> Iterator[Clip]:
    """`frames/` and `masks/`, each with a subfolder for every clip or with one clip's pictures."""
    home = root / split
    if split in ("fit", "holdout") and not home.is_dir():
        yield from _fit_and_holdout(root)[split == "holdout"]
        return
    if split in ("train", "val") and not home.is_dir() and (root / "frames").is_dir():
        home = root
    inner = [folder.name for folder in subfolders(home / "frames")]
    for name in inner or [""]:
        frames, masks = home / "frames" / name, home / "masks" / name
        yield clip_from_folders(
            name or home.resolve().name, frames, [masks], home, name, dense=False
        )
    for folder in subfolders(home / "masks"):
        if folder.name not in inner:
            yield Clip(folder.name, {}, {}, home, problems=[f"{folder}: no clip of this name"])


def _fit_and_holdout(root: Path) -> tuple[list[Clip], list[Clip]]:
    """`train/` and `val/` if the user has made that split, and otherwise one of ours."""
    clips = list(folders(root, "train"))
    if (root / "val").is_dir():
        return clips, list(folders(root, "val"))
    if any(clip.problems for clip in clips):
        return clips, clips  # for `open_dataset` to report
    fit, holdout = hold_out(clips)
    if not holdout:
        raise InputError(f"{root}: there is only one mask; add another, so that one can be scored")
    return fit, holdout


def truth_only(root: Path, split: str) -> Iterator[Clip]:
    """True masks without their frames, in a subfolder for every clip: enough to score masks."""
    for folder in [] if list_pictures(root / split) else subfolders(root / split):
        yield clip_from_folders(folder.name, folder, [folder], root)
