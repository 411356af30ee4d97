"""Each block against its paper's equations, written out in NumPy."""

import flax.linen
import jax
import numpy as np
import pytest

from benchmarks.window_attention_oracle import exact_window_attention
from tests.helpers import assert_trees_close, normal, random_variables
from uvos_jax import nn
from uvos_jax.nn.residual import ConvNorm
from uvos_jax.nn.resize import resize
from uvos_jax.ops.attention import self_attention


def run(module, *inputs):
    variables = random_variables(module, *inputs)
    return jax.jit(module.apply)(variables, *inputs), variables


def dense(x, layer):
    return x.astype(np.float64) @ layer["kernel"] + layer["bias"]


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def by_head(function, heads, *parts):
    return np.concatenate(
        [function(*p) for p in zip(*(np.split(x, heads, -1) for x in parts), strict=True)], -1
    )


@pytest.mark.parametrize("modalities", [2, 3])
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("mixing", [True, False])
def test_mixed_attention_is_equations_3_to_7(modalities, shared, mixing):
    tokens = normal(2, modalities, 5, 8)
    actual, variables = run(nn.MixedAttention(2, mixing, shared), tokens)
    params = variables["params"]

    layers = [params["qkv" if shared else f"qkv_{t}"] for t in range(modalities)]
    q, k, v = zip(
        *(np.split(dense(tokens[:, t], x), 3, -1) for t, x in enumerate(layers)), strict=True
    )
    k_video, v_video = np.concatenate(k[:2], 1), np.concatenate(v[:2], 1)
    outputs = []
    for t in range(modalities):
        keys, values = (k_video, v_video) if mixing and t < 2 else (k[t], v[t])
        outputs.append(
            by_head(lambda q, k, v: softmax(q @ k.mT / 4**0.5) @ v, 2, q[t], keys, values)
        )
    np.testing.assert_allclose(actual, dense(np.stack(outputs, 1), params["out"]), atol=1e-5)


def test_of_modalities_of_unequal_length_the_first_two_mix_and_the_third_attends_alone():
    tokens = normal(2, 1, 5 + 2 + 2, 8)
    actual, variables = run(nn.MixedAttention(2, counts=(5, 2, 2)), tokens)
    apart = [nn.MixedAttention(2).apply(variables, x) for x in np.split(tokens, [7], 2)]
    np.testing.assert_allclose(actual, np.concatenate(apart, 2), atol=1e-5)


def test_the_token_that_evens_the_length_for_cudnn_changes_nothing(monkeypatch):
    attend, lengths = jax.nn.dot_product_attention, []

    def by_xla(*parts, implementation, **options):
        lengths.append(parts[0].shape[1])
        return attend(*parts, **options)

    def with_gradient(implementation):
        result, pull = jax.vjp(lambda x: self_attention(x, 2, implementation), qkv)
        return result, *pull(result)

    qkv = normal(2, 5, 24)
    monkeypatch.setattr(jax.nn, "dot_product_attention", by_xla)
    for flash, plain in zip(
        *(jax.jit(with_gradient, static_argnums=0)(i) for i in ("cudnn", "xla")), strict=True
    ):
        np.testing.assert_allclose(flash, plain, atol=1e-5)
    assert lengths == [6]


@pytest.mark.parametrize("heads", [1, 2])
def test_local_non_local_is_equations_8_to_16(heads):
    tokens = normal(2, 3, 5, 8)
    actual, variables = run(nn.LocalNonLocal(heads), tokens)
    params, y = variables["params"], tokens.reshape(2, 15, 8)

    def channel_attention(q, k, v, temperature):
        q, k = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (q, k))
        return (softmax(q.mT @ k * temperature) @ v.mT).mT

    projections = np.split(dense(y, params["qkv"]), 3, -1)
    non_local = by_head(channel_attention, heads, *projections, params["temperature"].ravel())
    groups = zip(np.split(y.mean(1, keepdims=True), 4, -1), params["gate_kernel"], strict=True)
    gate = np.concatenate([pooled @ kernel for pooled, kernel in groups], -1) + params["gate_bias"]
    local = y / (1 + np.exp(-gate))
    np.testing.assert_allclose(actual, (non_local + local).reshape(tokens.shape), atol=1e-5)


@pytest.mark.parametrize(("gated", "window", "cascade"), [(True, 3, 3), (False, 5, 2)])
def test_motion_guidance_is_figure_2b(gated, window, cascade):
    appearance, motion = normal(2, 5, 6, 4), normal(2, 5, 6, 8)
    actual, variables = run(nn.MotionGuidance(window, cascade, gated=gated), appearance, motion)
    params, expected = variables["params"], appearance
    for layer in range(cascade):
        guide = dense(motion, params[f"reduce_{layer}"])
        assert guide.shape[-1] == 2
        guided = exact_window_attention(guide, expected, expected, window)[0]
        gate = params["gate"][layer] if gated else 1
        expected = (1 - gate) * expected + gate * guided
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_co_attention_is_figure_2a():
    a, b = normal(2, 3, 4, 8), normal(2, 3, 4, 8)[::-1]
    actual, variables = run(nn.CoAttention(), a, b)
    params, v_a, v_b = variables["params"], a.reshape(2, 12, 8), b.reshape(2, 12, 8)
    similarity = dense(v_a, params["reduce_a"]) @ dense(v_b, params["reduce_b"]).mT / 2**0.5
    expected = softmax(similarity) @ v_b, softmax(similarity.mT) @ v_a
    assert_trees_close(actual, tuple(x.reshape(a.shape) for x in expected), 1e-5)


def upsample(x, size):
    for axis, new in enumerate(size, 1):
        old = x.shape[axis]
        centres = (np.arange(new) + 0.5) * old / new - 0.5
        x = np.apply_along_axis(lambda row, c: np.interp(c, range(len(row)), row), axis, x, centres)
    return x


def fuse(fine, coarse, variables, name):
    """Equations 2 and 3."""
    x = np.concatenate([fine, upsample(coarse, fine.shape[1:3])], -1)
    for block in ("residual_0", "residual_1"):

        def layer(x, part, block=block):
            params, statistics = (
                variables[c][name][block][part] for c in ("params", "batch_stats")
            )
            size = len(params["kernel"])
            padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)])
            windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))
            y = np.einsum("bhwcij,ijco->bhwo", windows, params["kernel"])
            y = (y - statistics["norm"]["mean"]) / np.sqrt(statistics["norm"]["var"] + 1e-5)
            return y * params["norm"]["scale"] + params["norm"]["bias"]

        branch = layer(np.maximum(layer(x, "first"), 0), "second")
        x = np.maximum(branch + (layer(x, "skip") if block == "residual_0" else x), 0)
    return x


MAPS = [normal(2, 8, 10, 3), normal(2, 4, 5, 5), normal(2, 2, 3, 6)]


def test_progressive_fusion_is_equations_2_and_3():
    actual, variables = run(nn.ProgressiveFusion((2, 4)), MAPS)
    fine = fuse(MAPS[0], MAPS[1], variables, "level_0_0")
    coarse = fuse(MAPS[1], MAPS[2], variables, "level_0_1")
    np.testing.assert_allclose(actual, fuse(fine, coarse, variables, "level_1_0"), atol=1e-4)


def test_unet_fusion_is_one_pass():
    actual, variables = run(nn.UNetFusion((2, 4)), MAPS)
    coarse = fuse(MAPS[1], MAPS[2], variables, "up_1")
    np.testing.assert_allclose(actual, fuse(MAPS[0], coarse, variables, "up_0"), atol=1e-4)


@pytest.mark.parametrize("size", [(8, 10), (7, 13), (3, 2), (4, 5)])
def test_resize_is_bilinear_between_pixel_centres(size):
    np.testing.assert_allclose(resize(MAPS[1], size), upsample(MAPS[1], size), atol=1e-6)


def test_a_parameter_of_the_wrong_shape_is_refused_by_name():
    variables = random_variables(ConvNorm(4), MAPS[0], train=False)
    with pytest.raises(flax.errors.ScopeParamShapeError, match="kernel"):
        ConvNorm(5).apply(variables, MAPS[0], False)


def test_low_rank_starts_as_its_layer_and_learns_only_the_change():
    x, layer = normal(3, 5), flax.linen.Dense(4)
    wrapped = nn.LowRank(layer, rank=2)
    start = wrapped.init(jax.random.key(0), x)["params"]
    own = {name: start[name] for name in ("kernel", "bias")}
    np.testing.assert_array_equal(
        *(m.apply({"params": p}, x) for m, p in [(wrapped, start), (layer, own)])
    )

    actual, variables = run(wrapped, x)
    params = variables["params"]
    change = x @ params["low_rank_down"] @ params["low_rank_up"]
    np.testing.assert_allclose(actual, dense(x, params) + change, atol=1e-5)
    gradients = jax.grad(lambda v: wrapped.apply(v, x).sum())(variables)["params"]
    assert {name for name, gradient in gradients.items() if not gradient.any()} == {"kernel"}


def test_multiplicative_guidance_with_a_window_of_one_is_the_product():
    appearance, motion = np.random.default_rng(0).normal(size=(2, 1, 3, 4, 8)).astype(np.float32)
    block = nn.MultiplicativeGuidance(window=1, cascade=1, gated=False)
    guided = block.apply(random_variables(block, appearance, motion), appearance, motion)
    np.testing.assert_allclose(guided, appearance * motion, atol=1e-6)
