"""Choosing the pipeline that a config asks for."""

from pathlib import Path

from ml_collections import ConfigDict

from uvos_jax.training.input.pipeline import Pipeline
from uvos_jax.training.input.taught import TaughtPipeline
from uvos_jax.training.input.view_pipeline import ViewPipeline
from uvos_jax.weights import Model


def open_pipeline(config: ConfigDict, data: str | Path | None, teacher: Model | None) -> Pipeline:
    if not config.views:
        return Pipeline(config, data, teacher)
    return TaughtPipeline(config, data, teacher) if teacher else ViewPipeline(config, data)
