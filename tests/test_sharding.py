"""One step on four simulated devices, and the step as lowered for other hardware."""

import re

import jax
import numpy as np
import pytest

from tests.gpu.programs import pretend_gpu
from tests.helpers import SMALL, assert_trees_close, random_variables, tiny_config
from uvos_jax import InputError
from uvos_jax.ops.mesh import along
from uvos_jax.runtime import compiling
from uvos_jax.training.config import network_of
from uvos_jax.training.input.pipeline import Pipeline
from uvos_jax.training.sharding import data_mesh, distribute
from uvos_jax.training.step import TrainStep

NETWORKS = {"motion.py": ("model.cascade=1", "size=64,96"), "mixed.py:whole": ()}


def prepared(data, name, *overrides, devices=4):
    config = tiny_config(name, "batch_size=8", *NETWORKS.get(name, ()), *overrides)
    step = TrainStep(config, data_mesh(8, config.accumulate, jax.devices("cpu")[:devices]))
    return step, next(Pipeline(config, data).batches())


def lowered(step, batch, platform):
    with jax.set_mesh(step.mesh):
        traced = step.jitted.trace(step.shapes, None, batch, 0, 1.0, np.zeros(step.mesh.size, bool))
        return traced.lower(lowering_platforms=(platform,))


def gradients(step, batch, variables):
    """(loss, gradients, statistics), and the compiled program's text."""
    with jax.set_mesh(step.mesh):
        shardings = along(step.mesh, None), along(step.mesh, 1)
        compiled = jax.jit(step.gradients, in_shardings=shardings).lower(variables, batch).compile()
        return jax.device_get(compiled(variables, batch)), compiled.as_text()


@pytest.mark.parametrize("name", NETWORKS)
def test_four_devices_give_the_step_of_one_without_gathering(data, name):
    """In float64: in float32, another order of summing can tip a ReLU's input over zero."""
    (four, batch), (one, _) = prepared(data, name), prepared(data, name, devices=1)
    variables = jax.tree.map(np.float64, random_variables(four.network))
    four.dtype = one.dtype = np.dtype("float64")
    with jax.enable_x64():
        sharded, program = gradients(four, batch, variables)
        whole, _ = gradients(one, batch, variables)
    assert "all-reduce" in program
    assert not re.search("all-gather|all-to-all|collective-permute", program)
    assert max(np.abs(leaf).max() for leaf in jax.tree.leaves(whole[1])) > 0.1
    assert_trees_close(sharded, whole, 1e-7)


def test_accumulating_averages_its_parts(data):
    halves, batch = prepared(data, SMALL, "accumulate=2")
    plain, same = prepared(data, SMALL)
    np.testing.assert_array_equal(batch.seed.ravel(), same.seed.ravel())
    variables = random_variables(plain.network)
    first, _ = gradients(plain, jax.tree.map(lambda x: x[:1], batch), variables)
    second, _ = gradients(plain, jax.tree.map(lambda x: x[1:], batch), variables | first[2])
    mean = jax.tree.map(lambda a, b: (a + b) / 2, first[:2], second[:2])
    assert_trees_close(gradients(halves, batch, variables)[0], (*mean, second[2]), 1e-5)


@pytest.mark.parametrize("name", NETWORKS)
def test_remat_keeps_fewer_maps_for_the_backward_pass(name):
    def kept(*overrides):
        network = network_of(
            tiny_config(
                name, "model.layers=4" if name == "mixed.py:whole" else "seed=0", *overrides
            )
        )
        pictures = [np.zeros((8, 256, 256, 3), np.float32)] * (2 + network.uses_depth)
        pullback = jax.eval_shape(
            lambda v: jax.vjp(lambda v: network.apply(v, *pictures), v)[1],
            random_variables(network),
        )
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(pullback))

    assert kept("model.remat=True") < 0.7 * kept()


def test_a_sharded_state_gathers_only_itself(data):
    step, batch = prepared(data, SMALL, "shard_state=True", "average=0.9")
    state = distribute(step.initial_state(random_variables(step.network)), step.shardings)
    held = sum(leaf.addressable_shards[0].data.size for leaf in jax.tree.leaves(state))
    assert held < 0.35 * sum(leaf.size for leaf in jax.tree.leaves(state))

    program = lowered(step, batch, "cpu").compile().as_text()
    gathered = re.findall(r"= \w+\[([\d,]*)\]\S* all-gather", program)
    shapes = {",".join(map(str, leaf.shape)) for leaf in jax.tree.leaves(state)}
    assert gathered and set(gathered) <= shapes


def test_in_the_step_lowered_for_cuda_the_kernel_sees_only_its_shard(data):
    step, batch = prepared(data, "motion.py", "model.implementation=hopper", "precision=bfloat16")
    text = lowered(step, batch, "cuda").as_text()
    calls = [line for line in text.splitlines() if "custom_call @mosaic_gpu" in line]
    rows = sorted(int(re.search(r"\} : \(tensor<(\d+)x", call)[1]) for call in calls)
    # Two pictures each, at strides 32 (padded to a multiple of 8), 16 and 8; forward and backward.
    assert rows == [16, 16, 2 * 4 * 6, 2 * 4 * 6, 2 * 8 * 12, 2 * 8 * 12]


@pytest.mark.parametrize(
    ("name", "overrides", "kernels"),
    [
        ("mixed.py:whole", (), 0),
        ("motion.py", ("model.remat=True",), 0),
        ("motion.py", ("model.implementation=tpu",), 6),
    ],
)
def test_the_steps_lower_for_tpu(data, monkeypatch, name, overrides, kernels):
    step, batch = prepared(data, name, "precision=bfloat16", *overrides)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    text = lowered(step, batch, "tpu").as_text()
    assert text.count("@tpu_custom_call") == kernels
    assert "stablehlo.while" not in text.partition("func.func private")[0]  # no CPU form of a layer


@pytest.mark.parametrize(
    ("capability", "precision", "calls"),
    [(9, None, 8), (9, "float32", 0), (7.5, None, 0), (7.5, "bfloat16", 0)],
)
def test_flash_attention_is_chosen_where_it_applies_and_takes_odd_lengths_on_its_shard(
    data, monkeypatch, capability, precision, calls
):
    pretend_gpu(monkeypatch, capability)
    overrides = f"precision={precision}", "model.width=64", "model.layers=2"
    step, batch = prepared(data, "mixed.py:whole", *overrides)
    assert step.dtype == (precision or ("bfloat16" if capability >= 8 else "float32"))
    flash = re.findall(
        r"custom_call @\S*fmhaSoftmax(Backward)?.*", lowered(step, batch, "cuda").as_text()
    )
    assert len(flash) == 2 * calls


@pytest.mark.parametrize(
    "options", [{"xla_cpu_dropped": "1"}, dict.fromkeys(compiling.EIGEN_PRODUCTS, "DROPPED")]
)
def test_cpu_options_are_left_out_by_an_xla_that_has_dropped_them(monkeypatch, options):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    assert compiling.compiler_options.__wrapped__().items() >= compiling.EIGEN_PRODUCTS.items()
    monkeypatch.setattr(compiling, "EIGEN_PRODUCTS", options)
    assert compiling.compiler_options.__wrapped__() is None


def test_a_batch_that_does_not_divide_says_so():
    with pytest.raises(InputError, match=r"\(6\) is global, .* 4 devices$"):
        data_mesh(6)
    with pytest.raises(InputError, match=r"4 devices times config.accumulate \(2\)"):
        data_mesh(4, 2)
