"""Each form for CPUs against the plain form that it stands for."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import assert_trees_close, normal, random_variables
from uvos_jax.nn.batch_norm import BatchNorm
from uvos_jax.nn.local_non_local import enhance
from uvos_jax.nn.residual import ConvNorm, join
from uvos_jax.ops.convolution import conv_general_dilated, convolve
from uvos_jax.ops.cpu.covariance import enhance_by_covariance
from uvos_jax.ops.cpu.winograd import winograd
from uvos_jax.ops.products import rounding


def with_derivatives(function, *inputs):
    """Forward and reverse."""

    def loss(*arrays):
        return jnp.sin(function(*arrays)).sum()

    def both(*arrays):
        return jax.jvp(function, arrays, arrays), jax.grad(loss, range(len(arrays)))(*arrays)

    return jax.device_get(jax.jit(both)(*inputs))


def xla_convolve(x, kernel, stride=1):
    margins, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    groups = x.shape[-1] // kernel.shape[2]
    return jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, margins, None, None, layout, groups
    )


@pytest.mark.parametrize(
    ("shape", "kernel", "stride"),
    [
        ((2, 5, 6, 4), (3, 3, 1, 4), 1),
        ((2, 6, 8, 4), (3, 3, 1, 4), 2),
        ((1, 7, 5, 4), (3, 3, 1, 4), 2),
        ((1, 7, 8, 2), (5, 5, 1, 2), 3),
        ((2, 5, 6, 6), (3, 3, 6, 2), 1),
        ((2, 5, 6, 2), (3, 3, 2, 6), 1),
        ((2, 7, 6, 6), (3, 3, 6, 2), 2),
        ((2, 7, 6, 2), (3, 3, 2, 6), 2),
        ((2, 7, 6, 2), (1, 1, 2, 6), 2),
    ],
)
def test_every_form_of_convolution_has_xlas_result_and_derivatives(shape, kernel, stride):
    inputs = normal(*shape), normal(*kernel) / 3
    ours, xlas = (
        with_derivatives(functools.partial(f, stride=stride), *inputs)
        for f in (convolve, xla_convolve)
    )
    assert_trees_close(ours, xlas, 2e-5)


@pytest.mark.parametrize(
    ("sizes", "size", "stride"),
    [
        ([(6, 8), (3, 4)], 3, 1),
        ([(1, 3), (2, 6), (1, 3)], 5, 1),
        ([(6, 8), (3, 4)], 1, 1),
        ([(6, 8), (3, 4)], 3, 2),
        ([(5, 8), (3, 4)], 3, 1),
    ],
)
def test_a_layer_gives_the_same_for_maps_as_for_their_join(sizes, size, stride):
    maps = [normal(2, *sides, 2 + index) for index, sides in enumerate(sizes)]
    layer = ConvNorm(3, size, stride)
    variables = random_variables(layer, join(tuple(maps)), train=False)

    def apply(given, params, *maps):
        return layer.apply(variables | {"params": params}, given(maps), train=False)

    apart, joined = (
        with_derivatives(functools.partial(apply, given), variables["params"], *maps)
        for given in (tuple, join)
    )
    assert_trees_close(apart, joined, 2e-5)


def test_batch_norm_trains_as_flaxs_does():
    x = 2 * normal(2, 5, 6, 4) + 1
    variables = random_variables(nn.BatchNorm(False), x)

    def results(kind):
        def apply(params, x):
            return kind(False, momentum=0.9).apply(
                variables | {"params": params}, x, mutable="batch_stats"
            )

        inputs = variables["params"], x
        return apply(*inputs), with_derivatives(lambda *given: apply(*given)[0], *inputs)

    assert_trees_close(results(BatchNorm), results(nn.BatchNorm), 2e-5)


@pytest.mark.parametrize("axes", [(0, None), (None, 0)])
def test_the_depthwise_gradient_can_be_mapped_over_maps_or_kernels(axes):
    shapes = (2, 5, 6, 4), (3, 3, 1, 4)
    inputs = [normal(*[3] * (axis == 0), *shape) for shape, axis in zip(shapes, axes, strict=True)]

    def mapped(function):
        gradient = jax.grad(lambda x, kernel: jnp.sin(function(x, kernel, 2)).sum(), (0, 1))
        return jax.jit(jax.vmap(gradient, axes))(*inputs)

    assert_trees_close(mapped(convolve), mapped(xla_convolve), 2e-5)


@pytest.mark.parametrize("shape", [(2, 22, 25, 16), (1, 3, 172, 64)])
def test_winograd_has_xlas_result_and_derivatives_on_maps_that_tiles_do_not_fit(shape):
    x, kernel = normal(*shape), normal(3, 3, shape[-1], shape[-1] + 1) / (3 * shape[-1] ** 0.5)
    assert "winograd" in str(jax.make_jaxpr(lambda *a: jax.jvp(convolve, a, a))(x, kernel))
    with jax.enable_x64():
        exact = np.float64(x), np.float64(kernel)
        assert_trees_close(*(with_derivatives(f, *exact) for f in (convolve, xla_convolve)), 1e-10)
    np.testing.assert_allclose(winograd(x, kernel), xla_convolve(x, kernel), atol=5e-5)


@pytest.mark.parametrize("kernel", [(3, 3, 64, 5), (5, 5, 64, 2), (3, 3, 1, 64), (1, 1, 64, 5)])
def test_bfloat16_products_are_exact_for_factors_that_need_no_rounding(kernel):
    def rounded(x, kernel):
        with rounding(True):
            return convolve(x, kernel)

    x, kernel = normal(2, 5, 6, 64), normal(*kernel) / 32
    assert 1e-4 < np.abs(rounded(x, kernel) - xla_convolve(x, kernel)).max() < 0.05
    inputs = [np.float32(a.astype(jnp.bfloat16)) for a in (x, kernel)]
    np.testing.assert_allclose(rounded(*inputs), xla_convolve(*inputs), atol=1e-5)
    ours, xlas = (with_derivatives(f, *inputs) for f in (rounded, xla_convolve))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=0.01 * abs(b).max()), ours, xlas
    )


def test_bfloat16_is_kept_from_winograd():
    inputs = normal(1, 24, 24, 64), normal(3, 3, 64, 64)
    assert "winograd" in str(jax.make_jaxpr(convolve)(*inputs))
    assert "winograd" not in str(jax.make_jaxpr(convolve)(*map(jnp.bfloat16, inputs)))


@pytest.mark.parametrize(
    "options",
    [
        {"padding": "SAME", "strides": 2},
        {"strides": (1, 2)},
        {"kernel_dilation": 2},
        {"feature_group_count": 2},
        {"kernel_size": (2, 2)},
        {"kernel_size": (3,)},
    ],
)
def test_the_hook_leaves_other_convolutions_as_they_are(options):
    x, plain = normal(1, 6, 6, 4), nn.Conv(4, **{"kernel_size": (3, 3), "padding": 1} | options)
    hooked, variables = (
        plain.clone(conv_general_dilated=conv_general_dilated),
        random_variables(plain, x),
    )
    np.testing.assert_array_equal(hooked.apply(variables, x), plain.apply(variables, x))


@pytest.mark.parametrize("heads", [1, 2])
def test_the_covariance_gives_the_local_non_local_blocks_result_and_derivatives(heads):
    inputs = normal(2, 9, 4) + 1, normal(4, 12), normal(12), normal(heads, 1, 1), normal(2, 4)
    with jax.enable_x64():
        exact = [np.float64(x) for x in inputs]
        forms = (with_derivatives(form, *exact) for form in (enhance_by_covariance, enhance))
        assert_trees_close(*forms, 1e-10)
