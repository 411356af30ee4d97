"""Scoring a run's weights exactly as `eval.py` will."""

from pathlib import Path

from ml_collections import ConfigDict

from uvos_jax.cues.batches import compute_type
from uvos_jax.cues.depth import Midas
from uvos_jax.datasets import open_dataset
from uvos_jax.datasets.cue_files import depth_files, flow_files
from uvos_jax.inference import Segmenter
from uvos_jax.inference.evaluation import score_segmenter
from uvos_jax.models.network import Variables
from uvos_jax.scoring import Protocol, Report
from uvos_jax.training.config import network_of, preprocessing_of
from uvos_jax.training.input.loader import Loader
from uvos_jax.weights import Model


class Validation:
    """Making one lists the data, so that what is missing stops a run at its start, not its end."""

    def __init__(self, config: ConfigDict, data: str | Path | None, loader: Loader) -> None:
        self.config, self.network = config, network_of(config)
        self.flow = None if config.flow == "files" else loader.flow
        self.depth = loader.depth or Midas()
        self.protocols = [Protocol(open_dataset(name, data)) for name in config.validation or ()]
        for protocol in self.protocols:
            protocol.check()
            for clip in protocol.dataset.clips:
                if not self.flow:
                    flow_files(clip)
                if self.network.uses_depth:
                    depth_files(clip)

    def __call__(self, variables: Variables) -> list[Report]:
        model = Model(self.network, variables, preprocessing_of(self.config))
        flip, dtype = self.config.validation_flip, compute_type(self.config.precision)
        segmenter = Segmenter(model, self.flow, self.depth, flip, dtype)
        return [score_segmenter(segmenter, protocol) for protocol in self.protocols]
