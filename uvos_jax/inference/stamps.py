"""A job's stamp: its input and settings in a line of JSON, which each of its results carries.

`--resume` goes on only with results of the same stamp. Files count by their content, so a job can
be moved or copied, and no path ends up in a result.
"""

import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from uvos_jax import __version__
from uvos_jax.inference.segmenter import Segmenter
from uvos_jax.media.footage import Footage, Pictures
from uvos_jax.media.marks import checksum_of
from uvos_jax.storage import stamps

SAMPLED_MEGABYTES = 256  # of a longer file, so that a short part of one is soon begun


def settings_of(segmenter: Segmenter) -> dict[str, Any]:
    """Those that are set, and a checksum of the weights."""
    checksum = zlib.crc32(repr(segmenter.model.preprocessing).encode())
    for tensor in jax.tree.leaves(segmenter.model.variables):
        checksum = zlib.crc32(np.asarray(tensor).tobytes(), checksum)
    settings = asdict(segmenter.settings) | {"weights": f"{checksum:08x}"}
    for name, value in asdict(segmenter.settings).items():
        if value and name.endswith("_weights"):  # a file, a folder, or a name on the hub
            files = stamps(Path(value).expanduser().resolve())
            settings[name] = digest(filter(Path.is_file, files)) if files else value
    return settings


def digest(files: Iterable[Path], with_names: bool = False) -> str:
    checksum = 0
    for file in files:
        name = file.stem if with_names else ""
        facts = f"{name}/{file.stat().st_size}/{checksum_of(file, SAMPLED_MEGABYTES)}"
        checksum = zlib.crc32(os.fsencode(facts), checksum)
    return f"{checksum:08x}"


def stamp_for(footage: Footage, settings: dict[str, Any]) -> str:
    source = "stream" if footage.is_stream else digest(footage.files, isinstance(footage, Pictures))
    fields = {name: str(value) for name, value in settings.items() if value}
    fields |= {"input": source, "version": __version__}
    return json.dumps(fields, separators=(",", ":"))


def differences(stamp: str, others: Iterable[str]) -> str:
    """What other jobs did differently, in words that follow "it was made"."""
    own, names = json.loads(stamp), set()
    for other in others:
        try:
            fields = json.loads(other)
        except ValueError:
            fields = {}
        names |= {name for name in own | fields if own.get(name) != fields.get(name)}
    if "version" in names:
        return "by another version of uvos"
    if "input" in names:
        return "from another input, or the input has changed since"
    return f"with another {', '.join('--' + name.replace('_', '-') for name in sorted(names))}"
