"""Decoding an example, and fetching its cues from its files or from the cache."""

import functools
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np

from uvos_jax.cues import stills
from uvos_jax.cues.cache import CueCache, digest
from uvos_jax.cues.depth import Midas
from uvos_jax.cues.files import depth_from_file, flow_from_file
from uvos_jax.cues.flow import FlowEstimator, Pair
from uvos_jax.cues.resample import Size, resize_depth, resize_flow, resize_picture
from uvos_jax.errors import InputError
from uvos_jax.media.footage import same_size
from uvos_jax.media.pictures import File, MemoryFile, read_frame
from uvos_jax.training.input.augmentation import Sample
from uvos_jax.training.input.cluttering import compose_cluttered
from uvos_jax.training.input.collage import Layers
from uvos_jax.training.input.composing import compose
from uvos_jax.training.input.examples import Example


class Loader:
    """Each of `flows` has a cache of its own. A sample names its estimator by its place there."""

    def __init__(self, size: Size, flows: Sequence[FlowEstimator], depth: Midas | None) -> None:
        self.size, self.half_size = size, (size[0] // 2, size[1] // 2)
        self.flows, self.depth = flows, depth
        self.keeps_flow = True
        self._cached_flows = [
            CueCache(
                f"flow-{flow.key}-{size[1]}x{size[0]}-stills{stills.VERSION}",
                self._flow_sources,
                functools.partial(self._estimate_flow, flow),
            )
            for flow in flows
        ]

    def sample(self, example: Example, estimator: int, decoy: Example | None, seed: int) -> Sample:
        fields: dict[str, Any] = {"flow": self._flow(example, estimator)}
        fields["picture"], fields["aspect"] = self._picture(example)
        if decoy:
            fields["decoy"], fields["decoy_aspect"] = self._picture(decoy)
        if self.depth:
            fields["depth"] = self._depth(example)
        return self.blank_sample(seed, is_still=np.bool_(example.partner is None), **fields)

    def composed_sample(
        self, parts: Sequence[Example], estimator: int, seed: int, cluttered: bool
    ) -> Sample:
        first, second, mask = (compose_cluttered if cluttered else compose)(
            [*map(_layers, parts)], self.size, np.random.default_rng(seed)
        )
        flow = resize_flow(self.flows[estimator]([(first, second)])[0], self.half_size)
        return self.blank_sample(
            seed, picture=cv2.merge([first, mask]), flow=flow.astype("f2"), is_composed=np.True_
        )

    def blank_sample(self, seed: int = 0, **given: Any) -> Sample:
        """Zeros, but for the fields that are `given`."""
        picture, flow = np.zeros((*self.size, 4), np.uint8), np.zeros((*self.half_size, 2), "f2")
        depth, aspect = np.zeros(self.size, np.uint8) if self.depth else None, np.float32(1)
        fields = (
            picture,
            aspect,
            flow,
            depth,
            np.False_,
            picture,
            aspect,
            np.uint32(seed),
            np.False_,
        )
        return Sample._make(fields)._replace(**given)

    def depth_source(self, example: Example) -> str:
        """A name that changes whenever a frame's depth would."""
        assert self.depth
        return digest([example.depth]) if example.depth else self.depth.cached.key

    def fill_caches(self, examples: Sequence[Example], estimator: int) -> int:
        """Estimate the cues that `examples` lack, in batches, and return how many that was."""
        flow, needs_flow = self.flows[estimator], [e for e in examples if not e.flow]
        count = self._cached_flows[estimator].fill(
            needs_flow, flow.batch_size, flow.threads, "Flow"
        )
        if self.depth:
            count += self.depth.fill_cache([e.frame for e in examples if e.partner and not e.depth])
        return count

    def _picture(self, example: Example) -> tuple[np.ndarray, np.float32]:
        frame, truth = _layers(example)
        layers = [resize_picture(x, self.size) for x in (frame, truth * np.uint8(255))]
        aspect = frame.shape[1] * self.size[0] / (frame.shape[0] * self.size[1])
        return cv2.merge(layers), np.float32(aspect)

    def _flow(self, example: Example, estimator: int) -> np.ndarray:
        if not example.flow:
            cache = self._cached_flows[estimator]
            (flow,) = (cache if self.keeps_flow else cache.compute)([example])
            return flow.astype(np.float16, copy=False)
        return flow_from_file(*example.flow, self.half_size).astype(np.float16)

    def _depth(self, example: Example) -> np.ndarray:
        if example.depth:
            return depth_from_file(example.depth, self.size)
        if example.partner and self.depth:
            return resize_depth(self.depth.cached([example.frame])[0], self.size)
        return np.zeros(self.size, np.uint8)

    def _flow_sources(self, example: Example) -> Iterable[File]:
        if example.partner:
            return example.frame, example.partner
        return example.frame, MemoryFile("mask", np.packbits(example.truth().foreground).tobytes())

    def _estimate_flow(self, estimator: FlowEstimator, examples: list[Example]) -> list[np.ndarray]:
        flows = estimator([self._pair(example) for example in examples])
        return [resize_flow(flow, self.half_size) for flow in flows]

    def _pair(self, example: Example) -> Pair:
        if example.partner:
            frames = same_size(
                (file, read_frame(file)) for file in (example.frame, example.partner)
            )
            first, second = (resize_picture(frame, self.size) for frame in frames)
            return first, second
        picture, _ = self._picture(example)
        first, mask = np.ascontiguousarray(picture[..., :3]), np.ascontiguousarray(picture[..., 3])
        rng = np.random.default_rng(zlib.crc32(example.frame.read_bytes()))
        return first, stills.second_frame(first, mask, rng)


def _layers(example: Example) -> Layers:
    frame, truth = read_frame(example.frame), example.truth().foreground
    if truth.shape != frame.shape[:2]:
        raise InputError(f"{example.frame}: its size differs from that of its mask")
    return frame, truth
