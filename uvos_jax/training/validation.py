"""Scoring a run's weights exactly as `eval.py` will."""

import threading
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from uvos_jax.cues.resample import resize_picture
from uvos_jax.datasets import Clip, open_dataset
from uvos_jax.datasets.cue_files import depth_files, flow_files
from uvos_jax.errors import InputError, Stopped
from uvos_jax.inference import Segmenter
from uvos_jax.inference.evaluation import score_segmenter
from uvos_jax.inference.rendering import overlay
from uvos_jax.inference.result import Result
from uvos_jax.inference.segmentation import Segmentation
from uvos_jax.models.network import Variables
from uvos_jax.scoring import Protocol, Report
from uvos_jax.settings import Settings
from uvos_jax.training.config import network_of, preprocessing_of
from uvos_jax.training.input.loader import Loader
from uvos_jax.training.previews import SHOWN
from uvos_jax.weights import Model


class Validation:
    """Making one lists the data, so that what is missing stops a run at its start, not its end."""

    def __init__(self, config: ConfigDict, data: str | Path | None, loader: Loader) -> None:
        self.config, self.network = config, network_of(config)
        self.flow = None if config.flow == "files" else loader.flows[0]
        self.depth = loader.depth
        self.settings = Settings(
            flip=config.validation_flip,
            per_frame=config.validation_per_frame,
            precision=config.precision,
        )
        try:
            self.protocols = [Protocol(open_dataset(n, data)) for n in config.validation or ()]
        except InputError as error:
            raise InputError(f"{error}\n--config.validation names the data to score on.") from None
        for protocol in self.protocols:
            protocol.check()
            for clip in protocol.dataset.clips:
                if not self.flow:
                    flow_files(clip)
                if self.network.uses_depth:
                    depth_files(clip)

    def __call__(
        self, variables: Variables, stop: threading.Event
    ) -> Iterator[tuple[Report, list[np.ndarray]]]:
        """Each data set's report, and overlays from its first clips. Raises `Stopped` on `stop`."""
        model = Model(self.network, variables, preprocessing_of(self.config))
        segmenter = Segmenter(
            model, self.settings, flow=self.flow, depth=self.depth, devices=jax.local_devices()
        )
        overlays: dict[str, np.ndarray] = {}

        def watch(clip: Clip, result: Result) -> None:
            if stop.is_set():
                raise Stopped
            if len(overlays) < SHOWN and clip.name not in overlays:
                overlays[clip.name] = resize_picture(
                    overlay(Segmentation(result)), self.config.size
                )

        for protocol in self.protocols:
            overlays.clear()
            yield score_segmenter(segmenter, protocol, watch=watch), list(overlays.values())
