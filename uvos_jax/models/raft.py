"""RAFT (Teed and Deng 2020), small and large, for inference with torchvision's weights."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float, Int

from uvos_jax.models.correlation import correlation_pyramid, look_up
from uvos_jax.nn.layers import Conv
from uvos_jax.nn.resize import resize
from uvos_jax.ops.convolution import convolve
from uvos_jax.ops.shifts import shifted_views

Gate = Callable[[Array], Array]


class Encoder(nn.Module):
    """To stride 8. The small model has bottleneck blocks. `norm` is "instance", "batch" or None."""

    large: bool
    features: int
    norm: str | None

    @nn.compact
    def __call__(self, picture: Float[Array, "B H W 3"]) -> Float[Array, "B H/8 W/8 features"]:
        def layer(x: Array, name: str, width: int, size: int, stride: int = 1) -> Array:
            x = Conv(width, size, stride, name=name)(x)
            if self.norm == "batch":
                return nn.BatchNorm(True, epsilon=1e-5, dtype=x.dtype, name=f"{name}_norm")(x)
            if self.norm == "instance":
                centred = x - x.mean((1, 2), jnp.float32, keepdims=True)
                return (centred / jnp.sqrt((centred**2).mean((1, 2), keepdims=True) + 1e-5)).astype(
                    x.dtype
                )
            return x

        widths = (64, 96, 128) if self.large else (32, 64, 96)
        x = nn.relu(layer(picture, "stem", widths[0], 7, 2))
        for stage, width in enumerate(widths, 1):
            for index in range(2):
                name, stride = f"block_{stage}_{index}", 2 if stage > 1 and index == 0 else 1
                plain = (width, 3, stride), (width, 3, 1)
                bottleneck = (width // 4, 1, 1), (width // 4, 3, stride), (width, 1, 1)
                y = x
                for number, shape in enumerate(plain if self.large else bottleneck, 1):
                    y = nn.relu(layer(y, f"{name}_conv{number}", *shape))
                x = nn.relu(y + (layer(x, f"{name}_skip", width, 1, stride) if stride > 1 else x))
        return Conv(self.features, 1, name="out")(x)


class GruConv(nn.Module):
    """A convolution of [hidden, context, motion], whose context is the same in every iteration."""

    features: int
    size: tuple[int, int]
    hidden_width: int
    motion_width: int

    @nn.compact
    def __call__(self, context: Float[Array, "B h w C"]) -> Gate:
        """Do the context's share, and return the function of [hidden, motion] that remains."""
        end = self.hidden_width + context.shape[-1]
        shape = *self.size, end + self.motion_width, self.features
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        ends = [self.hidden_width, end]
        of_hidden, of_context, of_motion = jnp.split(kernel.astype(context.dtype), ends, 2)
        return jax.tree_util.Partial(
            lambda kernel, start, x: start + convolve(x, kernel),
            jnp.concatenate([of_hidden, of_motion], 2),
            convolve(context, of_context) + bias.astype(context.dtype),
        )


class Update(nn.Module):
    """One refinement of (hidden state, flow)."""

    large: bool

    @nn.compact
    def __call__(
        self, state: tuple[Array, Array], pyramid: list[Array], grus: list[tuple[Gate, Gate]]
    ) -> tuple[tuple[Array, Array], None]:
        def layer(x: Array, name: str, small: int, large: int, size: int = 3) -> Array:
            return nn.relu(Conv(large if self.large else small, size, name=name)(x))

        hidden, flow = state
        matches = layer(look_up(pyramid, flow, 4 if self.large else 3), "matches1", 96, 256, 1)
        if self.large:
            matches = layer(matches, "matches2", 0, 192)
        vectors = flow.astype(hidden.dtype)  # the flow itself stays in float32
        shape = layer(layer(vectors, "vectors1", 64, 128, 7), "vectors2", 32, 64)
        motion = layer(jnp.concatenate([matches, shape], -1), "motion", 80, 126)

        for gates, candidate in grus:
            opened = nn.sigmoid(gates(jnp.concatenate([hidden, motion, vectors], -1)))
            update, reset = jnp.split(opened, 2, -1)
            proposal = jnp.tanh(candidate(jnp.concatenate([reset * hidden, motion, vectors], -1)))
            hidden = hidden + update * (proposal - hidden)
        return (hidden, flow + Conv(2, name="head2")(layer(hidden, "head1", 128, 256))), None


class Raft(nn.Module):
    """Pictures in -1..1, with sides that are multiples of 8 and at least 128, to flow in pixels."""

    large: bool = False
    iterations: int = 12

    @nn.compact
    def __call__(
        self, pictures: Float[Array, "N H W 3"], pairs: Int[Array, "B 2"]
    ) -> Float[Array, "B H W 2"]:
        """`pairs` index `pictures`, so that a frame which is in two pairs is encoded once."""
        hidden_width, context_width, features = (128, 128, 256) if self.large else (96, 64, 128)
        encoded = Encoder(self.large, features, "instance", name="features")(pictures)
        pyramid = correlation_pyramid(encoded[pairs[:, 0]], encoded[pairs[:, 1]])
        first, norm = pictures[pairs[:, 0]], "batch" if self.large else None
        start = Encoder(self.large, hidden_width + context_width, norm, name="context")(first)
        hidden, context = jnp.tanh(start[..., :hidden_width]), nn.relu(start[..., hidden_width:])

        def gru_conv(name: str, features: int, size: tuple[int, int]) -> Gate:
            motion_width = 128 if self.large else 82
            return GruConv(features, size, hidden_width, motion_width, name=name)(context)

        grus = [
            (
                gru_conv(f"gru{number}_gates", 2 * hidden_width, size),
                gru_conv(f"gru{number}_candidate", hidden_width, size),
            )
            for number, size in enumerate([(1, 5), (5, 1)] if self.large else [(3, 3)], 1)
        ]
        refine = nn.scan(
            Update,
            variable_broadcast="params",
            split_rngs={"params": False},
            in_axes=nn.broadcast,
            length=self.iterations,
        )(self.large, name="update")
        (hidden, flow), _ = refine((hidden, jnp.zeros((*hidden.shape[:3], 2))), pyramid, grus)
        if not self.large:
            return resize(8 * flow, first.shape[1:3], align_corners=True)

        # Each fine pixel is a learned convex mix of the nine coarse vectors around it.
        logits = Conv(9 * 64, 1, name="mask2")(nn.relu(Conv(256, name="mask1")(hidden))) / 4
        weights = nn.softmax(
            rearrange(logits.astype(flow.dtype), "b h w (n f) -> n b h w f 1", n=9), 0
        )
        fine = (weights * jnp.stack(shifted_views(8 * flow, 3))[..., None, :]).sum(0)
        return rearrange(fine, "b h w (y x) c -> b (h y) (w x) c", y=8)
