"""Everything that a run needs before its first step, done ahead of time."""

from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

from uvos_jax.cache_limit import within_limit
from uvos_jax.datasets import open_dataset
from uvos_jax.datasets.checking import find_problems
from uvos_jax.datasets.cue_files import depth_files
from uvos_jax.errors import InputError, refuse_all
from uvos_jax.training.config import check_config, network_of
from uvos_jax.training.input.opening import open_pipeline
from uvos_jax.training.input.pipeline import dataset_names, trains_on_depth
from uvos_jax.training.starting import first_variables
from uvos_jax.training.teacher import read_teacher
from uvos_jax.weights.backbones import backbone_file


def prepare(config: ConfigDict, data: str | Path | None = None) -> Iterator[str]:
    """Check the data, fetch the backbone and fill the caches, yielding a line about each."""
    check_config(config)
    network, teacher, problems, validation = network_of(config), read_teacher(config), [], []
    roles = [(name, True) for name in dataset_names(config) if not name.startswith("tfds:")]
    for name, training in [*roles, *((name, False) for name in config.validation or ())]:
        try:
            dataset = open_dataset(name, data, training=training, check=False)
        except InputError as error:
            problems.append(str(error))
            continue
        uses_depth = trains_on_depth(config, teacher) if training else network.uses_depth
        found = find_problems(dataset, config.flow == "files", uses_depth)
        problems += found
        validation += [] if training else dataset.clips
        masks = sum(len(clip.masks) for clip in dataset.clips)
        size = f"{len(dataset.clips)} clips, {masks} annotated frames"
        yield f"{dataset.name}: {size}, {len(found)} problems"
    refuse_all("the data cannot be used:", list(dict.fromkeys(problems)), limit=None)

    if config.pretrained:
        yield f"backbone: {backbone_file(network, config.backbone_weights)}"
    pipeline = open_pipeline(config, data, teacher)
    if config.views:
        pipeline.use_encoder(first_variables(config, network))
    lacking = [clip for clip in validation if network.uses_depth and not depth_files(clip)]
    with within_limit():
        yield from pipeline.fill_caches()
        if lacking and (depth := pipeline.loader.depth):
            frames = [clip.frames[stem] for clip in lacking for stem in clip.annotated]
            yield f"depth to validate with: {depth.fill_cache(frames)} computed now"
