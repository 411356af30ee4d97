"""The networks, and RAFT and DPT as far as they can be tested without their oracles."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from scipy import ndimage

from tests.helpers import normal, random_variables, stored_example, tiny_model
from uvos_jax.cues import raft
from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.models import MixedTransformer, MotionGuidedNet
from uvos_jax.models.correlation import correlation_pyramid, look_up
from uvos_jax.models.raft import Raft
from uvos_jax.weights import read_model


def test_the_shipped_weights_give_pytorchs_logits():
    """The stored logits are benchmarks/baselines/motion_torch.py's; tests/oracles checks that."""
    network, variables, preprocessing = read_model("motion")
    inputs, expected = stored_example()
    logits = jax.jit(network.apply)(variables, *network_inputs(preprocessing, *inputs))
    assert expected.min() < -5 and expected.max() > 5
    np.testing.assert_allclose(logits[0, ::7, ::7], expected, rtol=0, atol=1e-3)


def test_bfloat16_products_change_the_shipped_weights_mask_only_by_rounding():
    network, variables, preprocessing = read_model("motion")
    network, (inputs, expected) = network.clone(bfloat16_products=True), stored_example()
    pictures = network_inputs(preprocessing, *inputs)
    logits = jax.jit(network.apply)(variables, *pictures)[0, ::7, ::7]
    assert 1e-3 < np.abs(logits - expected).mean() < 0.2
    assert np.mean((logits > 0) != (expected > 0)) < 0.002

    in_training = functools.partial(network.apply, train=True, mutable="batch_stats")
    assert "bf16" not in str(jax.make_jaxpr(in_training)(variables, *pictures))
    assert not network.for_precision("float32").bfloat16_products


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


@pytest.mark.parametrize("kind", [MotionGuidedNet, MixedTransformer])
def test_bfloat16_keeps_float32_parameters_and_logits(kind):
    network = kind()
    pictures = [jnp.zeros((2, 96, 64, 3), jnp.bfloat16)] * (2 + network.uses_depth)
    traced = jax.jit(network.init_with_output).trace(jax.random.key(0), *pictures)
    logits, variables = traced.out_info
    assert (logits.shape, logits.dtype) == ((2, 96, 64), jnp.float32)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(variables)} == {"float32"}
    convolutions = [
        e for e in equations(traced.jaxpr) if e.primitive.name == "conv_general_dilated"
    ]
    assert {e.outvars[0].aval.dtype.name for e in convolutions} == {"bfloat16"}


def test_depth_reaches_the_other_streams_only_through_the_local_non_local_block():
    def frame_tokens(depth, **options):
        network, variables, _ = tiny_model(**options)
        pictures = (
            jnp.ones((1, 32, 32, 3)),
            jnp.zeros((1, 32, 32, 3)),
            jnp.full((1, 32, 32, 3), depth),
        )
        run = jax.jit(lambda *x: network.apply(variables, *x, capture_intermediates=True)[1])
        return run(*pictures)["intermediates"]["encoder_0"]["__call__"][0][:, 0]

    assert np.array_equal(frame_tokens(0.0, enhancement=None), frame_tokens(1.0, enhancement=None))
    assert not np.allclose(frame_tokens(0.0), frame_tokens(1.0))


@pytest.mark.parametrize("kind", [MotionGuidedNet, MixedTransformer])
def test_a_whole_network_in_bfloat16_is_near_float32(kind):
    network, variables, _ = tiny_model(kind)
    pictures = normal(2 + network.uses_depth, 1, 64, 64, 3)
    exact, rounded = (
        jax.jit(network.apply)(variables, *pictures.astype(dtype))
        for dtype in (jnp.float32, jnp.bfloat16)
    )
    assert 0 < np.std(rounded - exact) < 0.05 * np.std(exact)


def test_rafts_look_up_samples_the_pooled_volume():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 1, 16, 17, 4)).astype(np.float32)
    flow = rng.normal(0, 9, (1, 16, 17, 2)).astype(np.float32)
    actual = jax.jit(lambda: look_up(correlation_pyramid(first, second), flow, 3))()
    for y, x in (0, 0), (7, 9), (15, 16):
        plane, expected = second[0] @ first[0, y, x] / 2, []
        for level in range(4):
            xs, ys = np.mgrid[-3:4, -3:4] + ((flow[0, y, x] + (x, y)) / 2**level)[:, None, None]
            expected.append(ndimage.map_coordinates(plane, [ys, xs], order=1, mode="grid-constant"))
            rows, columns = np.array(plane.shape) // 2
            plane = plane[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).mean((1, 3))
        np.testing.assert_allclose(actual[0, y, x], np.ravel(expected), atol=1e-5)


@pytest.mark.parametrize(("large", "count"), [(False, 990_162), (True, 5_257_536)])
def test_raft_has_torchvisions_parameter_count_and_float32_flow(large, count):
    inputs = jnp.zeros((2, 128, 136, 3), jnp.bfloat16), jnp.array([[0, 1]])
    variables = random_variables(Raft(large), *inputs)
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == count
    flow = jax.eval_shape(Raft(large).apply, variables, *inputs)
    assert (flow.shape, flow.dtype) == ((1, 128, 136, 2), jnp.float32)


def test_raft_gives_a_pair_the_same_flow_however_its_batch_shares_frames(monkeypatch):
    network, pictures = Raft(iterations=2), np.random.default_rng(0).integers(0, 256, (3, 9, 16, 3))
    variables = random_variables(network, np.zeros((1, 128, 128, 3)), np.zeros((1, 2), int))
    monkeypatch.setattr(raft, "read_raft", lambda _: (network, variables))
    estimator = raft.RaftFlow(Path(__file__))
    estimator.batch_size = 3
    a, b, c = pictures.astype(np.uint8)
    run = [(a, b), (b, c), (c, b)]
    flows = estimator(run)
    assert np.abs(flows[1] - flows[2]).mean() > 0.01
    np.testing.assert_allclose(estimator([(x.copy(), y.copy()) for x, y in run]), flows, atol=1e-3)
    np.testing.assert_allclose(estimator(run[2:]), flows[2:], atol=1e-3)
