"""The stages that give records their links, flow and depth."""

from collections.abc import Iterable, Iterator

import numpy as np

from uvos_jax.cues.depth import Midas
from uvos_jax.cues.files import depth_from_file, flow_from_file
from uvos_jax.cues.flow import FlowEstimator
from uvos_jax.cues.resample import resize_depth
from uvos_jax.datasets import Clip
from uvos_jax.datasets.cue_files import depth_files, flow_files
from uvos_jax.inference.links import link
from uvos_jax.inference.record import Record, on_key_frames
from uvos_jax.runtime.threads import map_ahead, worker_count


def add_links(records: Iterable[Record], estimator: FlowEstimator) -> Iterator[Record]:
    """Link each frame to the following one. Where that is its partner, this gives its flow too."""

    def estimate(batch: list[Record]) -> None:
        pairs = [(r.picture, r.following) for r in batch if r.following is not None]
        flows = iter(estimator(pairs) if pairs else ())
        for record in batch:
            record.flow = None if record.following is None else next(flows)

    def add(record: Record) -> Record:
        if record.following is not None and record.flow is not None:
            record.link = link(record.picture, record.following, record.flow)
        if record.following is not record.partner:
            record.flow = None
        return record

    # Linking has threads of its own, as an estimator on an accelerator has few.
    estimated = on_key_frames(estimate, records, estimator.batch_size, estimator.threads)
    return map_ahead(add, estimated, worker_count(4))


def estimate_flow(records: Iterable[Record], estimator: FlowEstimator) -> Iterator[Record]:
    """From each key frame to its partner. Without one, nothing moves."""

    def estimate(batch: list[Record]) -> None:
        lacking = [record for record in batch if record.flow is None]
        pairs = [(r.picture, r.partner) for r in lacking if r.partner is not None]
        flows = iter(estimator(pairs) if pairs else ())
        for record in lacking:
            still = record.partner is None
            record.flow = np.zeros((*record.size, 2), np.float32) if still else next(flows)

    return on_key_frames(estimate, records, estimator.batch_size, estimator.threads)


def read_flow(records: Iterable[Record], clip: Clip) -> Iterator[Record]:
    files = flow_files(clip)

    def read(batch: list[Record]) -> None:
        for record in batch:
            record.flow = flow_from_file(*files[record.frame.name], record.size)

    return on_key_frames(read, records)


def add_depth(records: Iterable[Record], midas: Midas, clip: Clip | None) -> Iterator[Record]:
    """A data set's clip has its depth read from its files, or else kept in the cache."""
    files = clip and depth_files(clip)

    def read(batch: list[Record]) -> None:
        assert files
        for record in batch:
            record.depth = depth_from_file(files[record.frame.name], record.size)

    def estimate(batch: list[Record]) -> None:
        if clip:
            depths = midas.cached([clip.frames[record.frame.name] for record in batch])
        else:
            depths = midas([record.frame.pixels for record in batch])
        for record, depth in zip(batch, depths, strict=True):
            record.depth = resize_depth(depth, record.size)

    if files:
        return on_key_frames(read, records)
    return on_key_frames(estimate, records, midas.batch_size, threads=1)
