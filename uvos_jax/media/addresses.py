"""What an input's name stands for: a stream, a folder of videos, or one clip."""

import os
import re
from pathlib import Path

from uvos_jax.media.pictures import SUFFIXES, natural_order
from uvos_jax.storage import visible_entries

STANDARD_INPUT = "-"
_VIDEO = re.compile(
    r"\.(3g[2p]|asf|avi|divx|dv|f[4l]v|gif|h26[45]|hevc|m2?ts|m[24]v|mjpe?g|mkv|mov|mp4|mpe?g|mxf"
    r"|nut|og[mv]|qt|rm(vb)?|ts|vob|webm|wmv|y4m)",
    re.IGNORECASE,
)
_URL = re.compile(r"([a-z][a-z0-9+]+://)(?:[^?#]*@)?([^?#]*)")


def is_url(address: str) -> bool:
    return bool(_URL.match(address))


def is_stream(address: str | os.PathLike[str]) -> bool:
    is_text = isinstance(address, str) and (address == STANDARD_INPUT or is_url(address))
    return is_text or Path(address).is_fifo()


def label_of(address: str) -> str:
    """For messages. A URL loses its password and its query, which can hold a key."""
    if url := _URL.match(address):
        return url[1] + url[2]
    return "standard input" if address == STANDARD_INPUT else address


def videos_in(folder: Path) -> list[Path]:
    """By their suffixes, in natural order."""
    found = (p for p in visible_entries(folder) if _VIDEO.fullmatch(p.suffix) and not p.is_dir())
    return sorted(found, key=lambda path: natural_order(path.name))


def is_batch(folder: Path) -> bool:
    """Videos may each have a poster beside them, and frames the video that they came from."""
    videos = videos_in(folder)
    stems = {video.stem for video in videos} | {video.name for video in videos}
    pictures = [p for p in visible_entries(folder) if p.suffix.lower() in SUFFIXES]
    return len(videos) >= max(sum(picture.stem not in stems for picture in pictures), 1)
