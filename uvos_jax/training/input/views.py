"""Views: augmented samples with their frozen encoder's features, a file for each modality."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from uvos_jax.cache_limit import mark_used
from uvos_jax.cues.flow_picture import flow_picture
from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.models import MixedTransformer, Network
from uvos_jax.models.mixed import SKIPS
from uvos_jax.models.network import Variables
from uvos_jax.progress import track
from uvos_jax.runtime.batching import default_batch_size, stack_padded
from uvos_jax.runtime.precision import Precision
from uvos_jax.runtime.threads import map_ahead, map_batches
from uvos_jax.storage import cache_folder, staged
from uvos_jax.training.config import network_of, preprocessing_of
from uvos_jax.training.input.augmentation import Augmentation, Sample, augment
from uvos_jax.weights import Preprocessing
from uvos_jax.weights.migration import in_fingerprint_order
from uvos_jax.weights.tensors import fingerprint

VERSION = 1  # part of the cache's key: raise it when augmentation or these files change
FRAME, FLOW, DEPTH = range(3)
_JPEG = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)
_PICTURE_BYTES = 0.3  # for each pixel of a frame's or a flow's picture: about what JPEG takes

# `tokens` are int8, and `scales` holds each channel's unit. The frame and the flow have their
# `picture` as JPEG, and the frame has its `truth` as PNG.
Entry = dict[str, np.ndarray]


class View(NamedTuple):
    name: str  # changes whenever its sample would
    modalities: tuple[int, ...]  # those that are not blank
    sample: Callable[[], Sample]
    depth_source: str = ""  # changes whenever its depth would


class ViewCache:
    """`variables` hold the encoder. Runs that differ in the rest share their views."""

    def __init__(
        self, config: ConfigDict, variables: Variables, network: Network | None = None
    ) -> None:
        network = network or network_of(config)
        assert isinstance(network, MixedTransformer)
        self.network, self.size = network, tuple(config.size)
        params = flatten_dict(variables["params"], sep="/")
        encoder = fingerprint(params[path] for path in in_fingerprint_order(network.frozen(params)))
        settings, preprocessing = _augmentation(config), preprocessing_of(config)
        dtype = Precision.choose(config.precision).dtype
        decisive = (
            *(VERSION, encoder, network.heads, network.half_size_cues),
            *(vars(settings), vars(preprocessing), dtype.name, network.bfloat16_products),
        )
        key = hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:16]
        self.folder = cache_folder() / "views" / key
        self.variables = jax.device_put(variables, jax.local_devices()[0])
        self._encode = jitted_encoding(config, network)

    def read(self, view: View, modality: int) -> Entry:
        try:
            return load_file(self._path(view, modality))
        except FileNotFoundError, SafetensorError:  # absent, or cut short by a power loss
            self._write(view, self._entries((modality,), [view.sample()])[0])
            return load_file(self._path(view, modality))

    def missing(self, views: Sequence[View]) -> list[View]:
        """Those that lack files, with only the modalities that they lack."""
        rests = (
            view._replace(
                modalities=tuple(m for m in view.modalities if not mark_used(self._path(view, m)))
            )
            for view in views
        )
        return [view for view in rests if view.modalities]

    def size_of(self, views: Sequence[View]) -> int:
        """About how many bytes their files take."""
        sizes = [
            (1 + rows * columns) * SKIPS * self.network.width
            + _PICTURE_BYTES * self.size[0] * self.size[1] * (modality != DEPTH)
            for modality, (rows, columns) in enumerate(self.network.grids(self.size))
        ]
        return round(sum(sizes[modality] for view in views for modality in view.modalities))

    def fill(self, views: Sequence[View]) -> None:
        def encode(batch: list[tuple[View, Sample]]) -> list[tuple[View, dict[int, Entry]]]:
            entries = self._entries(batch[0][0].modalities, [sample for _, sample in batch])
            return [(view, own) for (view, _), own in zip(batch, entries, strict=True)]

        for modalities in {view.modalities for view in views}:
            alike = [view for view in views if view.modalities == modalities]
            samples = map_ahead(lambda view: (view, view.sample()), alike)
            encoded = map_batches(encode, samples, default_batch_size(), threads=1)
            written = map_ahead(lambda pair: self._write(*pair), encoded)
            for _ in track(written, "Views", len(alike), "views"):
                pass

    def _path(self, view: View, modality: int) -> Path:
        kind = ("frame", "flow", f"depth{view.depth_source}")[modality]
        return self.folder / view.name[:2] / f"{view.name}-{kind}.safetensors"

    def _entries(
        self, modalities: tuple[int, ...], samples: Sequence[Sample]
    ) -> list[dict[int, Entry]]:
        batch = jax.tree.map(lambda *xs: stack_padded(xs, default_batch_size()), *samples)
        entries = jax.device_get(self._encode(modalities, self.variables, batch))
        return [jax.tree.map(lambda x, at=at: x[at], entries) for at in range(len(samples))]

    def _write(self, view: View, entries: dict[int, Entry]) -> None:
        for modality, entry in entries.items():
            for name, suffix, options in ("picture", ".jpg", _JPEG), ("truth", ".png", ()):
                if name in entry:
                    entry[name] = cv2.imencode(suffix, entry[name], options)[1]
            with staged(self._path(view, modality)) as draft:
                draft.write_bytes(save(entry))


def _augmentation(config: ConfigDict) -> Augmentation:
    """Cues are blanked only as views are read, so that each is seen both ways."""
    never = dict.fromkeys(("blank_frame_flow", "blank_still_flow", "blank_depth"), 0.0)
    return Augmentation(**config.augmentation.to_dict() | never)


def jitted_encoding(config: ConfigDict, network: Network) -> Any:
    """From (modalities, variables, samples) to a batch of each of those modalities' entries."""
    settings = (
        _augmentation(config),
        preprocessing_of(config),
        Precision.choose(config.precision).dtype,
    )
    encode = functools.partial(_encode, network, *settings)
    return jax.jit(encode, static_argnums=0, compiler_options=network.compiler_options())


def _encode(
    network: Network,
    settings: Augmentation,
    preprocessing: Preprocessing,
    dtype: np.dtype,
    modalities: tuple[int, ...],
    variables: Variables,
    samples: Sample,
) -> dict[int, dict[str, jax.Array]]:
    """Modalities that are not asked for are not computed."""
    frame, flow, depth, truth = jax.vmap(lambda s: augment(settings, s))(samples)
    inputs = network_inputs(preprocessing, frame, flow, depth, dtype)
    features = network.apply(variables, *inputs, method="encode")
    pixels = {
        FRAME: {"picture": frame, "truth": 255 * truth},
        FLOW: {"picture": 255 * flow_picture(flow)},
    }

    def entry(modality: int) -> dict[str, jax.Array]:
        exact = features[modality].astype(jnp.float32)  # type: ignore[index, union-attr]
        scales = jnp.maximum(jnp.abs(exact).max(1), 1e-6) / 127
        tokens = jnp.round(exact / scales[:, None]).astype(jnp.int8)
        own = {k: jnp.round(v).astype(jnp.uint8) for k, v in pixels.get(modality, {}).items()}
        return {"tokens": tokens, "scales": scales, **own}

    return {modality: entry(modality) for modality in modalities}
