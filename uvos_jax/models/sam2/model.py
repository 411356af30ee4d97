"""The parts of SAM 2.1, joined into the steps of prompting and tracking."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Num

from uvos_jax.models.sam2.decoder import Answer, MaskDecoder
from uvos_jax.models.sam2.hiera import Features, HieraSize, ImageEncoder
from uvos_jax.models.sam2.layers import learned
from uvos_jax.models.sam2.memory import Memory, MemoryAttention, MemoryEncoder, Recalled
from uvos_jax.models.sam2.prompts import Point, PromptEncoder
from uvos_jax.nn.resize import resize

_MEAN, _STD = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]) * 255
_NO_POINTS = np.zeros((1, 2), np.float32), np.array([Point.NONE])


class Sam2(nn.Module):
    """Call its steps as `apply(variables, ..., method="encode")`."""

    size: HieraSize = HieraSize()
    width: int = 256
    memory_layers: int = 4

    def setup(self) -> None:
        self.encoder = ImageEncoder(self.size, self.width)
        self.prompts = PromptEncoder(self.width)
        self.decoder = MaskDecoder()
        self.memory_encoder = MemoryEncoder()
        self.memory_attention = MemoryAttention(self.memory_layers)
        self.mask_to_prompt = nn.Conv(1, (4, 4), 4, padding="VALID")
        self.no_memory = learned(self, "no_memory", self.width)
        self.absent_pointer = learned(self, "absent_pointer", self.width)

    def __call__(self, picture: Num[Array, "H W 3"]) -> Answer:
        """A pass through every part, which is what `init` needs."""
        features = self.encode(picture)
        memory = self.anchor(features, picture[..., 0] > 0)
        ages = jnp.zeros(1, int)
        return self.follow(features, Recalled(memory.map[None], ages, memory.pointer[None], ages))

    def encode(self, picture: Num[Array, "H W 3"]) -> Features:
        """`picture` is RGB in 0..255."""
        return self.encoder((picture - _MEAN) / _STD)

    def prompt(
        self,
        features: Features,
        points: Float[Array, "P 2"],
        kinds: Int[Array, " P"],
        mask: Float[Array, "H/4 W/4"] | None = None,
    ) -> Answer:
        """Segment a picture by itself. `PromptEncoder` describes the prompts."""
        return self._decode(features, features.tokens + self.no_memory, points, kinds, mask)

    def follow(self, features: Features, recalled: Recalled) -> Answer:
        """Find the remembered object."""
        return self._decode(features, self.memory_attention(features.tokens, recalled), *_NO_POINTS)

    def anchor(self, features: Features, mask: Bool[Array, "H W"]) -> Memory:
        """The memory of a mask that is taken as true."""
        shares = mask.astype(jnp.float32)
        prompt = self.mask_to_prompt(shares[..., None])[..., 0]
        answer = self._decode(features, features.tokens, *_NO_POINTS, prompt)
        pointer = answer.pointers[1 + answer.quality[1:].argmax()]
        pointer = jnp.where(answer.presence > 0, pointer, self.absent_pointer)
        return Memory(self.memory_encoder(features.tokens, shares), pointer)

    def remember(
        self, features: Features, logits: Float[Array, "H/4 W/4"], pointer: Float[Array, " C"]
    ) -> Memory:
        """The memory of one mask of an `Answer`, in a frame where the object is in view."""
        enlarged = resize(logits[None, ..., None], [4 * side for side in logits.shape])[0, ..., 0]
        return Memory(self.memory_encoder(features.tokens, nn.sigmoid(enlarged)), pointer)

    def _decode(
        self,
        features: Features,
        tokens: Array,
        points: Array | np.ndarray,
        kinds: Array | np.ndarray,
        mask: Array | None = None,
    ) -> Answer:
        points, kinds = jnp.asarray(points), jnp.asarray(kinds)
        point_codes, mask_codes, places = self.prompts(tokens.shape[:2], points, kinds, mask)
        return self.decoder(features._replace(tokens=tokens + mask_codes), point_codes, places)
