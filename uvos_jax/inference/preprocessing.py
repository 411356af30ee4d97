"""From a frame and its cues to a network's inputs. Training and inference both come here."""

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Num

from uvos_jax.cues.flow_picture import flow_picture
from uvos_jax.weights import Preprocessing


def network_inputs(
    preprocessing: Preprocessing,
    frame: Num[Array, "B H W 3"],
    flow: Float[Array, "B H W 2"],
    depth: Num[Array, "B H W"] | None = None,
    dtype: DTypeLike = jnp.float32,
) -> list[Float[Array, "B H W 3"]]:
    """`frame` and `depth` are in 0..255, and `flow` is in pixels."""
    pictures = [frame / 255, flow_picture(flow)]
    if depth is not None:
        pictures.append(depth[..., None] / 255)
    return normalised(preprocessing, pictures, dtype)


def normalised(
    preprocessing: Preprocessing, pictures: list[Array], dtype: DTypeLike
) -> list[Float[Array, "B H W 3"]]:
    """`pictures` are in 0..1."""
    mean, std = jnp.array(preprocessing.mean), jnp.array(preprocessing.std)
    return [((picture - mean) / std).astype(dtype) for picture in pictures]
