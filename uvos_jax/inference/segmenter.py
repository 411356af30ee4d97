"""The streaming segmenter: frames in, logits out, with its stages overlapping in bounded memory."""

import functools
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise, starmap
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from uvos_jax.cues.batches import compute_type, default_batch_size, on_accelerator, stack_padded
from uvos_jax.cues.depth import Midas
from uvos_jax.cues.flow import Dis, FlowEstimator
from uvos_jax.cues.pairing import has_no_flow, with_partners
from uvos_jax.cues.resample import Size, resize_depth, resize_flow, resize_picture
from uvos_jax.errors import InputError
from uvos_jax.inference import steadying
from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.media.footage import Frame
from uvos_jax.models import Network
from uvos_jax.models.network import Variables
from uvos_jax.ops.mesh import along, batch_mesh
from uvos_jax.threads import map_ahead, map_batches, worker_count
from uvos_jax.weights import Model, Preprocessing

CueReader = Callable[[str], np.ndarray]  # a frame's name to its cue, at any size
_LIGHT_THREADS = 4  # for a stage that takes a tenth of the time of DIS, at any size of frame


class Result(NamedTuple):
    frame: Frame
    logits: np.ndarray  # float32, at the network's size

    def full_size_logits(self) -> np.ndarray:
        return cv2.resize(self.logits, self.frame.pixels.shape[1::-1])

    def mask(self) -> np.ndarray:
        """Bool, at the frame's size."""
        return self.full_size_logits() > 0

    def soft_map(self) -> np.ndarray:
        """Probabilities as uint8. They are 128 or more exactly where `mask` is true."""
        return (127 + np.ceil(127.5 * np.tanh(self.full_size_logits() / 2))).astype(np.uint8)


@dataclass
class _Job:
    """One frame on its way through the stages."""

    frame: Frame
    picture: np.ndarray  # at the network's size
    cues: list[np.ndarray] = field(default_factory=list)  # flow, then depth if it is used
    following: np.ndarray | None = None  # the next frame's picture, if the flow points to it
    link: steadying.Link | None = None

    @property
    def size(self) -> Size:
        return self.picture.shape[0], self.picture.shape[1]


def _logits(
    network: Network,
    preprocessing: Preprocessing,
    dtype: np.dtype,
    flip: bool,
    variables: Variables,
    frame: jax.Array,
    flow: jax.Array,
    depth: jax.Array | None = None,
) -> jax.Array:
    def run(frame: jax.Array, flow: jax.Array, depth: jax.Array | None) -> jax.Array:
        return network.apply(variables, *network_inputs(preprocessing, frame, flow, depth, dtype))  # type: ignore[return-value]

    logits = run(frame, flow, depth)
    if flip:
        frame, flow, depth = jax.tree.map(lambda x: x[:, :, ::-1], (frame, flow, depth))
        logits = (logits + run(frame, flow * np.float32([-1, 1]), depth)[:, :, ::-1]) / 2
    return logits


@functools.cache
def _jitted_logits(network: Network) -> Any:
    return jax.jit(_logits, static_argnums=range(4), compiler_options=network.compiler_options())


@dataclass
class Segmenter:
    """Weights, with the estimators of their cues. `uvos_jax.load` makes one.

    Attributes:
        flow: None when flow comes from a data set's files.
        flip: average with the logits of the mirrored frame, at twice the cost.
        devices: they share each batch.
        per_frame: leave out the steadying of masks across frames.
    """

    model: Model
    flow: FlowEstimator | None = field(default_factory=Dis)
    depth: Midas = field(default_factory=Midas)
    flip: bool = False
    dtype: np.dtype = field(default_factory=compute_type)
    batch_size: int = field(default_factory=default_batch_size)
    devices: Sequence[Any] = field(default_factory=lambda: jax.local_devices()[:1])
    per_frame: bool = False

    def __post_init__(self) -> None:
        self._mesh = mesh = batch_mesh(self.devices)
        self._logits = _jitted_logits(self.model.network)
        self._by_batch = along(mesh, 0)
        self.batch_size += -self.batch_size % mesh.size
        variables = jax.device_put(self.model.variables, along(mesh, None))
        self.model = self.model._replace(variables=variables)

    @property
    def reach(self) -> int:
        """How many frames on either side bear on a frame's mask, beyond their flow."""
        # Flow files are often pictures, which have lost the vectors' scale.
        return 0 if self.per_frame or not self.flow else steadying.RADIUS

    def results(
        self,
        frames: Iterable[Frame],
        wanted: Container[str] | None = None,
        read_flow: CueReader | None = None,
        read_depth: CueReader | None = None,
    ) -> Iterator[Result]:
        """Segment `frames`, or those whose names are `wanted`. Cues not read are estimated."""
        # Every stage has threads: whatever ran in the caller's would cap the speed on many cores.
        neighbours = pairwise(chain(map_ahead(self._shrink, frames), [None]))
        jobs = map_ahead(_add_following, neighbours, worker_count(_LIGHT_THREADS))
        pairs = _chosen(with_partners(jobs, lambda job, _: job.following is None), wanted)
        jobs = self._with_flow(pairs, read_flow)
        if self.model.network.uses_depth:
            jobs = self._with_depth(jobs, read_depth)
        if self.reach:
            jobs = map_ahead(_add_link, jobs, worker_count(_LIGHT_THREADS))
        # With two, one batch's copies overlap the other's arithmetic. On a CPU, their scratch
        # blocks would fragment the heap as the video goes on.
        done = map_batches(self._run, jobs, self.batch_size, 2 if on_accelerator() else 1)
        if not self.reach:
            return (Result(job.frame, logits) for job, logits in done)
        return starmap(
            Result, steadying.steady((job.frame, logits, job.link) for job, logits in done)
        )

    def _shrink(self, frame: Frame) -> _Job:
        size = self.model.preprocessing.size_for(*frame.pixels.shape[:2])
        return _Job(frame, resize_picture(frame.pixels, size))

    def _with_flow(
        self, pairs: Iterable[tuple[_Job, _Job]], read: CueReader | None
    ) -> Iterator[_Job]:
        if read:
            return _add_read_cue((job for job, _ in pairs), read, resize_flow)
        if not (estimator := self.flow):
            raise InputError("only data sets have flow files; pass --flow dis or --flow raft")

        def estimate(batch: list[tuple[_Job, _Job]]) -> list[_Job]:
            flows = estimator([(job.picture, partner.picture) for job, partner in batch])
            for (job, partner), flow in zip(batch, flows, strict=True):
                job.cues.append(np.zeros_like(flow) if partner is job else flow)
            return [job for job, _ in batch]

        return map_batches(estimate, pairs, estimator.batch_size, estimator.threads)

    def _with_depth(self, jobs: Iterable[_Job], read: CueReader | None) -> Iterator[_Job]:
        if read:
            return _add_read_cue(jobs, read, resize_depth)

        def estimate(batch: list[_Job]) -> list[_Job]:
            for job, depth in zip(batch, self.depth([j.frame.pixels for j in batch]), strict=True):
                job.cues.append(resize_depth(depth, job.size))
            return batch

        return map_batches(estimate, jobs, self.depth.batch_size, threads=1)

    def _run(self, batch: list[_Job]) -> list[tuple[_Job, np.ndarray]]:
        network, variables, preprocessing = self.model
        columns = zip(*([job.picture, *job.cues] for job in batch), strict=True)
        inputs = jax.device_put([stack_padded(c, self.batch_size) for c in columns], self._by_batch)
        with jax.set_mesh(self._mesh):
            logits = self._logits(network, preprocessing, self.dtype, self.flip, variables, *inputs)
        return list(zip(batch, np.asarray(logits), strict=False))


def _add_following(neighbours: tuple[Any, _Job | None]) -> _Job:
    job, following = neighbours
    if following and not has_no_flow(job.picture, following.picture):
        job.following = following.picture
    return job


def _chosen(
    pairs: Iterable[tuple[_Job, _Job]], wanted: Container[str] | None
) -> Iterator[tuple[_Job, _Job]]:
    """The wanted jobs with their partners. None is linked to a frame that is left out."""
    for job, partner in pairs:
        if wanted is not None and partner.frame.name not in wanted:
            job.following = None
        if wanted is None or job.frame.name in wanted:
            yield job, partner


def _add_link(job: _Job) -> _Job:
    if job.following is not None:
        job.link = steadying.link(job.picture, job.following, job.cues[0])
    return job


def _add_read_cue(
    jobs: Iterable[_Job], read: CueReader, resize: Callable[[np.ndarray, Size], np.ndarray]
) -> Iterator[_Job]:
    def add(job: _Job) -> _Job:
        job.cues.append(resize(read(job.frame.name), job.size))
        return job

    return map_ahead(add, jobs)
