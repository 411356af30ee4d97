"""Blocks and networks under JAX's transformations, exported for a GPU, and inside NNX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import assert_trees_close, normal, random_variables, tiny_model
from uvos_jax import nn
from uvos_jax.models import MixedTransformer, MotionGuidedNet

TOKENS, MAP = normal(1, 2, 3, 8), normal(1, 4, 4, 8)
PICTURES = tuple(normal(2, 1, 32, 32, 3))
CASES = {
    "MixedAttention": (nn.MixedAttention(2), (TOKENS,)),
    "LocalNonLocal": (nn.LocalNonLocal(2), (TOKENS,)),
    "MotionGuidance": (nn.MotionGuidance(cascade=1), (MAP, MAP**2)),
    "CoAttention": (nn.CoAttention(), (MAP, MAP**2)),
    "ProgressiveFusion": (nn.ProgressiveFusion((4,)), ([MAP, MAP[:, :2, :2]],)),
    "motion": (tiny_model(MotionGuidedNet, cascade=1, fusion=nn.UNetFusion).network, PICTURES),
    "mixed": (tiny_model(MixedTransformer, depth=False, low_rank=2).network, PICTURES),
}


@pytest.mark.parametrize("name", CASES)
def test_jvp_through_vmap_and_remat_gives_the_finite_difference(name):
    module, inputs = CASES[name]
    point = jax.tree.map(np.float64, (random_variables(module, *inputs), *inputs))
    step = 1e-8

    def along_a_line(t):
        variables, *arrays = point
        params, arrays = jax.tree_util.tree_map_with_path(
            lambda path, x: x if "'kernel'" in str(path) and name == "mixed" else x * (1 + t),
            (variables["params"], arrays),
        )  # low rank's frozen kernels have no derivative
        return jax.tree.leaves(jax.remat(module.apply)(variables | {"params": params}, *arrays))[0]

    with jax.enable_x64():
        steps = np.array([-step, step])
        run = jax.jit(lambda t: jax.jvp(jax.vmap(along_a_line), (t,), (jnp.ones(2),)))
        (before, after), (slope, _) = jax.device_get(run(steps))
    assert np.abs(slope).max() > 0.01
    np.testing.assert_allclose(
        slope, (after - before) / (2 * step), atol=1e-4 * np.abs(slope).max()
    )


@pytest.mark.parametrize(
    ("name", "cpu_only", "gpu_only"),
    [
        ("motion", "stablehlo.while", "feature_group_count = 48"),
        ("mixed", "optimization_barrier", "stablehlo.convolution"),
    ],
)
def test_an_export_for_a_gpu_has_none_of_the_cpus_forms(name, cpu_only, gpu_only):
    network, inputs = CASES[name]
    variables = random_variables(network)
    gradient = jax.jit(jax.grad(lambda v: network.apply(v, *inputs).sum()))
    cpu, gpu = (
        jax.export.export(gradient, platforms=(platform,))(variables).mlir_module()
        for platform in ("cpu", "cuda")
    )
    assert cpu_only in cpu and cpu_only not in gpu
    assert gpu.count(gpu_only) > cpu.count(gpu_only)


def test_a_block_trains_inside_an_nnx_model():
    """The example of docs/library.md."""
    from flax import nnx

    class Model(nnx.Module):
        def __init__(self, channels, rngs):
            example = jnp.zeros((1, 1, 1, channels))
            guidance = nnx.bridge.ToNNX(nn.MotionGuidance(cascade=1), rngs=rngs)
            self.guidance = guidance.lazy_init(example, example)
            self.head = nnx.Linear(channels, 1, rngs=rngs)

        def __call__(self, appearance, motion):
            return self.head(self.guidance(appearance, motion))

    model = Model(8, nnx.Rngs(0))
    params = nnx.to_pure_dict(nnx.state(model, nnx.Param))
    gradients = nnx.jit(nnx.grad(lambda model: model(MAP, MAP**2).sum()))(model)

    @jax.jit
    @jax.grad
    def in_linen(params):
        guided = nn.MotionGuidance(cascade=1).apply({"params": params["guidance"]}, MAP, MAP**2)
        return (guided @ params["head"]["kernel"] + params["head"]["bias"]).sum()

    assert all(leaf.any() for leaf in jax.tree.leaves(gradients))
    assert_trees_close(nnx.to_pure_dict(gradients), in_linen(params), 1e-5)
