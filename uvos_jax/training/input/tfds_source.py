"""Training examples from a tensorflow-datasets source."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uvos_jax.datasets.catalog import data_folder
from uvos_jax.errors import InputError
from uvos_jax.media.masks import read_mask
from uvos_jax.media.pictures import MemoryFile, in_memory
from uvos_jax.training.input.examples import Example


def _open_source(name: str, data: Path) -> Sequence[dict[str, Any]]:
    try:
        import tensorflow_datasets as tfds

        import uvos_jax.training.input.tfds_builder  # noqa: F401  (registers the builder)
    except ImportError as error:
        raise InputError(f"tfds:{name} needs the tfds extra of this package ({error})") from None

    dataset, _, split = name.partition(":")
    home = os.environ.get("TFDS_DATA_DIR") or data / "tensorflow_datasets"
    try:
        return tfds.data_source(
            dataset,
            split=split or "train",
            data_dir=home,
            builder_kwargs={"file_format": "array_record"},
            download_and_prepare_kwargs={
                "download_config": tfds.download.DownloadConfig(
                    manual_dir=data, try_download_gcs=False
                )
            },
        )
    except (AssertionError, KeyError, ValueError) as error:
        raise InputError(f"tfds:{name}: {str(error).strip().splitlines()[0]}") from None


class TfdsExamples(Sequence[Example]):
    """`NAME[:SPLIT]`, built on first use.

    Records need `frame` (or `image`) and `mask` (or `segmentation_mask`), as files or as arrays.
    Without a `partner` they are stills.
    """

    def __init__(self, name: str, data: str | Path | None, with_flow_files: bool) -> None:
        self.name, self.with_flow_files = name, with_flow_files
        self.records = _open_source(name, data_folder(data))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Example:  # type: ignore[override]
        record = self.records[index]
        label = f"tfds:{self.name} record {index}"

        def file(*keys: str, name: str = "") -> MemoryFile | None:
            value = next((record[key] for key in keys if len(record.get(key, b""))), None)
            if value is None:
                return None
            name = name or f"{label} ({keys[0]})"
            return MemoryFile(name, value) if isinstance(value, bytes) else in_memory(name, value)

        frame, mask = file("frame", "image"), file("mask", "segmentation_mask")
        if not frame or not mask:
            raise InputError(f"{label}: it needs a frame and a mask, and has {', '.join(record)}")
        partner, flow = file("partner"), None
        if self.with_flow_files and partner:
            if not (flow_file := file("flow", name=record.get("flow_name", b"").decode())):
                raise InputError(f"{label}: it has no flow, and the flow is to come from files")
            flow = flow_file, int(record.get("flow_sign", 1))
        truth = functools.partial(read_mask, mask)
        return Example(frame, truth, partner, flow, file("depth"), (mask,))
