"""The streaming segmenter: frames in, logits out, with its stages overlapping in bounded memory."""

import functools
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from uvos_jax.cues.change import thumbnail
from uvos_jax.cues.depth import Midas
from uvos_jax.cues.flow import Dis, FlowEstimator
from uvos_jax.cues.resample import Size, resize_depth, resize_flow, resize_picture
from uvos_jax.errors import InputError
from uvos_jax.inference import steadying
from uvos_jax.inference.job import Job
from uvos_jax.inference.partners import needed_for, pair_up
from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.media.footage import Frame
from uvos_jax.models import Network
from uvos_jax.models.network import Variables
from uvos_jax.ops.mesh import along, batch_mesh
from uvos_jax.runtime.batching import default_batch_size, stack_padded
from uvos_jax.runtime.devices import on_accelerator
from uvos_jax.runtime.precision import Precision
from uvos_jax.runtime.threads import map_ahead, map_batches, worker_count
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
    dtype: np.dtype = field(default_factory=lambda: Precision.choose().dtype)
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
        """How many judged frames on either side bear on a frame's mask, beyond their flow."""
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
        jobs = map_ahead(self._shrink, frames)
        if not read_flow:  # flow that is read has its partners already
            jobs = pair_up(jobs, worker_count(_LIGHT_THREADS))
        if wanted is not None:
            jobs = needed_for(jobs, wanted, self.reach)
        jobs = self._with_flow(jobs, read_flow)
        if self.model.network.uses_depth:
            jobs = self._with_depth(jobs, read_depth)
        if self.reach:
            jobs = map_ahead(_add_link, jobs, worker_count(_LIGHT_THREADS))
        # With two, one batch's copies overlap the other's arithmetic. On a CPU, their scratch
        # blocks would fragment the heap as the video goes on.
        jobs = _fill_in(self._run, jobs, self.batch_size, 2 if on_accelerator() else 1)
        if self.reach:
            judged = steadying.steady((job.frame, job.logits, job.link) for job in jobs)
        else:
            judged = ((job.frame, job.logits) for job in jobs)
        return (r for r in _held(judged) if wanted is None or r.frame.name in wanted)

    def _shrink(self, frame: Frame) -> Job:
        size = self.model.preprocessing.size_for(*frame.pixels.shape[:2])
        picture = resize_picture(frame.pixels, size)
        return Job(frame, picture, thumbnail(picture))

    def _with_flow(self, jobs: Iterable[Job], read: CueReader | None) -> Iterator[Job]:
        if read:
            return _add_read_cue(jobs, read, resize_flow)
        if not (estimator := self.flow):
            raise InputError("only data sets have flow files; pass --flow dis or --flow raft")

        def flows(pairs: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[np.ndarray]:
            return iter(estimator(pairs) if pairs else ())

        def estimate(batch: list[Job]) -> None:
            found = flows([(job.picture, job.partner) for job in batch if job.partner is not None])
            for job in batch:
                still = job.partner is None
                job.cues.append(np.zeros((*job.size, 2), np.float32) if still else next(found))
            if not self.reach:
                return
            # Steadying follows the flow to the next frame, which need not be the partner.
            linked = [(job, job.following) for job in batch if job.following is not None]
            found = flows([(job.picture, to) for job, to in linked if to is not job.partner])
            for job, to in linked:
                job.onward_flow = job.cues[0] if to is job.partner else next(found)

        return _fill_in(estimate, jobs, estimator.batch_size, estimator.threads)

    def _with_depth(self, jobs: Iterable[Job], read: CueReader | None) -> Iterator[Job]:
        if read:
            return _add_read_cue(jobs, read, resize_depth)

        def estimate(batch: list[Job]) -> None:
            for job, depth in zip(batch, self.depth([j.frame.pixels for j in batch]), strict=True):
                job.cues.append(resize_depth(depth, job.size))

        return _fill_in(estimate, jobs, self.depth.batch_size, threads=1)

    def _run(self, batch: list[Job]) -> None:
        network, variables, preprocessing = self.model
        columns = zip(*([job.picture, *job.cues] for job in batch), strict=True)
        inputs = jax.device_put([stack_padded(c, self.batch_size) for c in columns], self._by_batch)
        with jax.set_mesh(self._mesh):
            logits = self._logits(network, preprocessing, self.dtype, self.flip, variables, *inputs)
        for job, own in zip(batch, np.asarray(logits), strict=False):
            job.logits = own


def _fill_in(
    stage: Callable[[list[Job]], None], jobs: Iterable[Job], size: int, threads: int | None
) -> Iterator[Job]:
    """Run `stage` on batches of the jobs to judge. Repeats take up places, which bounds memory."""

    def run(batch: list[Job]) -> list[Job]:
        if judged := [job for job in batch if not job.repeats]:
            stage(judged)
        return batch

    return map_batches(run, jobs, size, threads)


def _add_link(job: Job) -> Job:
    if job.following is not None and job.onward_flow is not None:
        job.link = steadying.link(job.picture, job.following, job.onward_flow)
    return job


def _add_read_cue(
    jobs: Iterable[Job], read: CueReader, resize: Callable[[np.ndarray, Size], np.ndarray]
) -> Iterator[Job]:
    def add(batch: list[Job]) -> None:
        for job in batch:
            job.cues.append(resize(read(job.frame.name), job.size))

    return _fill_in(add, jobs, 1, None)


def _held(judged: Iterable[tuple[Frame, np.ndarray | None]]) -> Iterator[Result]:
    """A frame that was not judged keeps the logits of the one before."""
    kept = np.empty(0)
    for frame, logits in judged:
        kept = kept if logits is None else logits
        yield Result(frame, kept)
