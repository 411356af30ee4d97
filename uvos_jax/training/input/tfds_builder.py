"""A tensorflow-datasets builder for every layout. It needs no TensorFlow.

Importing this module registers `uvos/davis16` (the split `train`), `uvos/davis16_test` (the split
`test`), and so on. `manual_dir` is the data folder.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from uvos_jax.datasets import LAYOUTS, Dataset, open_dataset
from uvos_jax.datasets.cue_files import has_flow_files
from uvos_jax.media.masks import hard_mask
from uvos_jax.media.pictures import File, in_memory
from uvos_jax.training.input.examples import clip_examples


class Uvos(tfds.core.GeneratorBasedBuilder):
    """One record for each annotated frame. Files are stored as they are, and absent ones as b""."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Set manual_dir to the folder that `uvos train --data` takes."
    BUILDER_CONFIGS: ClassVar = [
        tfds.core.BuilderConfig(name=name + role)
        for name in LAYOUTS
        if name != "truth"
        for role in ("", "_test")
    ]

    def _info(self) -> Any:
        notes = {
            "name": "the clip, and the frame's file name",
            "frame": "a picture file",
            "mask": "a grey 0/255 picture file, with all objects merged",
            "partner": "the frame that the flow points to; none for a still",
            "depth": "the data set's own depth file",
            "flow": "the data set's own flow file",
            "flow_name": "that file's name, whose suffix gives its format",
        }
        features = {
            k: tfds.features.Tensor(shape=(), dtype=np.str_, doc=v) for k, v in notes.items()
        }
        features["flow_sign"] = tfds.features.Scalar(
            np.int64, doc="-1 if the flow is to be reversed"
        )
        return self.dataset_info_from_configs(
            features=tfds.features.FeaturesDict(features), disable_shuffling=True
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        name, _, role = self.builder_config.name.partition("_")
        dataset = open_dataset(name, str(dl_manager.manual_dir), training=not role)
        return {role or "train": self._generate_examples(dataset)}

    def _generate_examples(self, dataset: Dataset) -> Iterator[tuple[int, dict[str, Any]]]:
        def content(file: File | None) -> bytes:
            return file.read_bytes() if file else b""

        def records() -> Iterator[dict[str, Any]]:
            for clip in dataset.clips:
                for example in clip_examples(clip, has_flow_files(clip), with_depth_files=True):
                    flow, sign = example.flow or (None, 0)
                    yield {
                        "name": f"{clip.name}/{example.frame.name}",
                        "frame": content(example.frame),
                        "mask": in_memory("", hard_mask(example.truth().foreground).levels).content,
                        "partner": content(example.partner),
                        "depth": content(example.depth),
                        "flow": content(flow),
                        "flow_name": flow.name if flow else "",
                        "flow_sign": sign,
                    }

        return enumerate(records())
