"""The streaming segmenter: frames in, results out, through stages that overlap in bounded memory.

shots and partners -> links -> key frames -> cues -> network -> fill in and steady -> track
"""

import dataclasses
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import jax

from uvos_jax.cues.depth import Midas
from uvos_jax.cues.flow import FlowEstimator, flow_estimator
from uvos_jax.datasets import Clip
from uvos_jax.errors import InputError
from uvos_jax.inference import cue_stages, steadying
from uvos_jax.inference.key_frames import choose_key_frames
from uvos_jax.inference.network_stage import NetworkStage
from uvos_jax.inference.partners import needed_for, pair_up
from uvos_jax.inference.record import Record
from uvos_jax.inference.result import Result
from uvos_jax.inference.tracking import Sam, track_objects
from uvos_jax.media.footage import Frame
from uvos_jax.runtime.batching import default_batch_size
from uvos_jax.runtime.threads import map_ahead
from uvos_jax.settings import Settings
from uvos_jax.weights import Model

FAST_SIZE = 256, 448  # unless the weights' own is smaller
FAST_GAP = 3  # from one key frame to the next


class Segmenter:
    """Weights, with their settings and the estimators of their cues. `uvos_jax.load` makes one.

    `flow`, `depth` and `sam` are used in place of those that the settings name. The `devices`
    share each batch.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings | None = None,
        *,
        flow: FlowEstimator | None = None,
        depth: Midas | None = None,
        sam: Sam | None = None,
        batch_size: int | None = None,
        devices: Sequence[Any] | None = None,
    ) -> None:
        self.settings = settings = settings or Settings()
        source = settings.flow or ("raft" if settings.raft_weights else model.preprocessing.flow)
        # None when flow comes from a data set's files.
        self.flow = flow or flow_estimator(source, settings.raft_weights, settings.precision)
        self.depth = depth or Midas(settings.depth_weights, settings.precision)
        self.sam = sam or (
            Sam(settings.track_weights, settings.precision) if settings.track else None
        )
        self.network = NetworkStage(
            model, settings, batch_size or default_batch_size(), devices or jax.local_devices()[:1]
        )
        self.model = self.network.model

        own = model.preprocessing.size
        size = settings.size or (min(own, FAST_SIZE, key=math.prod) if settings.fast else own)
        self._sizes = dataclasses.replace(model.preprocessing, size=size)
        # Flow files are often pictures, which have lost the vectors' scale.
        self._steadies = bool(self.flow) and not settings.per_frame
        self._gap = FAST_GAP if settings.fast and self._steadies else 1

    def on(self, devices: Sequence[Any]) -> Segmenter:
        """The same, with these devices sharing each batch."""
        return Segmenter(
            self.model,
            self.settings,
            flow=self.flow,
            depth=self.depth,
            sam=self.sam,
            batch_size=self.network.batch_size,
            devices=devices,
        )

    @property
    def notes(self) -> list[str]:
        """What a report's protocol says of it."""
        settings, (height, width) = self.settings, self._sizes.size
        notes = {
            f"flow: {self.flow.key if self.flow else 'files'}": True,
            "steadied" if self._steadies else "each frame alone": True,
            "fast": settings.fast,
            f"size {height} x {width}": settings.size,
            "flip averaging": settings.flip,
            f"tracked with SAM 2.1 ({self.sam and self.sam.name})": self.sam,
        }
        return [note for note, holds in notes.items() if holds]

    def results(
        self,
        frames: Iterable[Frame],
        wanted: Container[str] | None = None,
        clip: Clip | None = None,
        live: bool = False,
    ) -> Iterator[Result]:
        """Segment `frames`.

        Args:
            wanted: the names of the frames to give results for. They are those of a run over all
                frames, but without tracking, costly work is done only near them.
            clip: the data set's clip that the frames are from, which may have files of cues.
            live: the frames arrive as they are filmed. If each is judged alone, its result then
                waits for no more than the next frame.
        """
        if not (self.flow or clip):
            raise InputError("only data sets have flow files; pass --flow dis or --flow raft")
        live = live and self.settings.per_frame
        # Every stage has threads: whatever ran in the caller's would cap the speed on many cores.
        records = map_ahead(self._record, frames, 0 if live else None)
        if self.flow:  # flow that is read has its partners already
            records = pair_up(records, live)
        if wanted is not None and not self.sam:
            reach = steadying.RADIUS + (self._gap if self._gap > 1 else 0)
            records = needed_for(records, wanted, reach if self._steadies else 0)
        if live:
            records = (judged for record in records for judged in self._judge([record], clip))
        else:
            records = self._judge(records, clip)
        records = steadying.hold(records)
        if self.sam:
            records = track_objects(records, self.sam)
        return (
            Result(record.frame, record.logits, record.objects)  # type: ignore[arg-type]
            for record in records
            if wanted is None or record.frame.name in wanted
        )

    def _record(self, frame: Frame) -> Record:
        return Record.of(frame, self._sizes.size_for(*frame.pixels.shape[:2]))

    def _judge(self, records: Iterable[Record], clip: Clip | None) -> Iterator[Record]:
        """Give logits to all but the repeats."""
        if self.flow:
            if self._steadies:
                records = cue_stages.add_links(records, self.flow)
            if self._gap > 1:
                records = choose_key_frames(records, self._gap)
            records = cue_stages.estimate_flow(records, self.flow)
        elif clip:
            records = cue_stages.read_flow(records, clip)
        if self.model.network.uses_depth:
            records = cue_stages.add_depth(records, self.depth, clip)
        records = self.network(records, self._gap)
        return steadying.steady(records) if self._steadies else records
