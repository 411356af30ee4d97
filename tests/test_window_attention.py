"""One suite for every implementation. Kernels run in their interpreters, and on their hardware."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from benchmarks.window_attention_oracle import (
    TOLERANCES,
    draw,
    exact_window_attention,
    relative_error,
    with_gradient,
)
from benchmarks.workloads import NETWORK_SHAPES
from uvos_jax.ops import IMPLEMENTATIONS, dispatch, window_attention

ON_HOPPER = getattr(jax.devices()[0], "compute_capability", None) == "9.0"
MARKS = {
    "hopper": [pytest.mark.skipif(not ON_HOPPER, reason="needs a Hopper GPU")],
    "tpu": [pytest.mark.skipif(jax.default_backend() != "tpu", reason="needs a TPU")],
}
EVERY = [pytest.param(name, marks=MARKS.get(name, ())) for name in IMPLEMENTATIONS]


@pytest.mark.parametrize("implementation", EVERY)
@pytest.mark.parametrize(
    ("size", "shape", "dtype"),
    [
        (1, (2, 3, 5, 4, 6), "float32"),
        (3, (3, 7, 9, 8, 32), "float32"),  # tiles that span pictures
        (3, (1, 1, 1, 3, 5), "float32"),
        (3, (1, 6, 7, 24, 96), "bfloat16"),
        (3, (1, 3, 7, 80, 320), "bfloat16"),  # several groups of channels
        (5, (2, 11, 3, 5, 7), "float32"),  # narrower than the window
        (7, (1, 2, 13, 8, 8), "float32"),  # lower than the window
        (9, (1, 5, 7, 8, 8), "bfloat16"),  # smaller both ways
    ],
)
def test_result_and_gradients_match_float64(implementation, size, shape, dtype):
    arrays = draw(shape, dtype)
    actual = with_gradient(size, implementation)(*arrays)
    for ours, exact in zip(actual, exact_window_attention(*arrays, size), strict=True):
        assert (ours.dtype, ours.shape) == (dtype, exact.shape)
        assert relative_error(ours, exact) < TOLERANCES[dtype]


@pytest.mark.parametrize("implementation", EVERY)
def test_huge_logits_keep_each_pixel_to_itself(implementation):
    guide, values, cotangent = draw((3, 7, 9, 8, 32))
    guide = 300 * guide / jnp.linalg.norm(guide, axis=-1, keepdims=True)
    result, *gradients = with_gradient(3, implementation)(guide, values, cotangent)
    np.testing.assert_allclose(result, values, atol=1e-5)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_neighbours_outside_have_logit_and_value_zero():
    result = window_attention(jnp.zeros((1, 3, 3, 2)), jnp.full((1, 3, 3, 1), 9.0))
    np.testing.assert_allclose(result[0, ..., 0], [[4, 6, 4], [6, 9, 6], [4, 6, 4]], rtol=1e-6)


@pytest.mark.parametrize("shape", NETWORK_SHAPES)
def test_the_networks_shapes_lower_to_the_hopper_kernels(shape):
    traced = with_gradient(3, "hopper").trace(*draw((1, *shape), "bfloat16"))
    assert (
        traced.lower(lowering_platforms=("cuda",)).as_text().count("custom_call @mosaic_gpu") == 2
    )


@pytest.mark.parametrize("shape", NETWORK_SHAPES)
def test_the_networks_shapes_lower_to_the_tpu_kernels(shape):
    traced = with_gradient(3, "tpu").trace(*draw((2, *shape), "bfloat16"))
    assert traced.lower(lowering_platforms=("tpu",)).as_text().count("@tpu_custom_call") == 2


def test_the_kernel_runs_on_shards_of_the_batch():
    mesh = jax.make_mesh((2,), ("batch",), (AxisType.Auto,), devices=jax.devices("cpu")[:2])
    arrays = jax.device_put(
        draw((4, 5, 8, 8, 32), "bfloat16"), NamedSharding(mesh, PartitionSpec("batch"))
    )
    with jax.set_mesh(mesh):
        text = (
            with_gradient(3, "hopper").trace(*arrays).lower(lowering_platforms=("cuda",)).as_text()
        )
    calls = [line for line in text.splitlines() if "custom_call @mosaic_gpu" in line]
    assert len(calls) == 2
    assert all("tensor<80x32xbf16>" in call and "tensor<160x" not in call for call in calls)


@pytest.mark.parametrize(
    ("shape", "dtype", "size", "cause"),
    [
        ((1, 4, 4, 8, 32), "float16", 3, "bfloat16 or float32"),
        ((1, 4, 4, 8, 32), "bfloat16", 11, "at most 9"),
        ((1, 4, 4, 512, 32), "bfloat16", 3, "512 guide channels"),
    ],
)
def test_the_kernel_refuses_what_it_cannot_serve(shape, dtype, size, cause):
    with pytest.raises(NotImplementedError, match=cause):
        window_attention(*draw(shape, dtype)[:2], size, "hopper")


@pytest.mark.skipif(ON_HOPPER, reason="needs a machine without a Hopper GPU")
def test_the_kernel_does_not_fall_back_without_its_hardware():
    with pytest.raises((NotImplementedError, ValueError), match=r"CPU|Hopper"):
        window_attention(*draw((1, 4, 4, 8, 32), "bfloat16")[:2], 3, "hopper")


def test_wrong_arguments_are_refused():
    guide, values, _ = draw((1, 4, 4, 8, 32))
    for arguments, cause in [
        ((guide, values, 4), "odd"),
        ((guide, values[:, :3]), "B,H,W"),
        ((guide, values.astype(jnp.bfloat16)), "floating-point"),
        ((guide, values, 3, "triton"), "one of"),
    ]:
        with pytest.raises(ValueError, match=cause):
            window_attention(*arguments)


def test_the_automatic_choice_takes_the_kernel_only_where_it_is_proven(monkeypatch):
    def takes_kernel(shape):
        traced = window_attention.trace(*draw(shape, "bfloat16")[:2])
        return "mosaic_gpu" in traced.lower(lowering_platforms=("cuda",)).as_text()

    proven = dispatch.configuration_of(*draw((1, 2, 4, 8, 32), "bfloat16")[:2], 3)
    monkeypatch.setattr(dispatch, "PROVEN_ON_HOPPER", {proven})
    assert takes_kernel((1, 2, 4, 8, 32))
    assert not takes_kernel((2, 2, 4, 8, 32))


@pytest.mark.parametrize("fault", [None, "result", "gradient"])
def test_a_named_kernel_is_tried_once_on_its_hardware_and_raises_if_wrong(monkeypatch, fault):
    calls = []

    def kernel(guide, values, size, interpret):
        calls.append(len(guide))
        guide = jax.lax.stop_gradient(guide) if fault == "gradient" else guide
        return window_attention(guide, values, size, "im2col") + (fault == "result")

    monkeypatch.setattr("uvos_jax.ops.tpu.window_attention", kernel)
    monkeypatch.setattr("uvos_jax.ops.self_check.device_platform", lambda: "tpu")
    monkeypatch.setattr("uvos_jax.ops.self_check._passed", set())

    def trace(batch):
        attend = window_attention.__wrapped__
        jax.eval_shape(lambda g, v: attend(g, v, 3, "tpu"), *draw((batch, 3, 4, 8, 8))[:2])

    if fault:
        with pytest.raises(RuntimeError, match="the tpu kernel of size 3 differs from XLA's"):
            trace(4)
    else:
        trace(4), trace(8)
        assert calls == [2, 4, 8]
