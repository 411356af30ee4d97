"""The motion paper's Tables 1, 4 and 5, measured for this code on this machine.

python -m benchmarks.paper_tables
"""

import functools
import math
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.extend.core import jaxprs_in_params

from benchmarks.timing import race
from uvos_jax.cli.process import tune_process
from uvos_jax.models import MotionGuidedNet
from uvos_jax.nn import CoAttention, MotionGuidance
from uvos_jax.runtime.devices import on_accelerator
from uvos_jax.runtime.precision import Precision
from uvos_jax.scoring.report import format_table


def multiply_adds(jaxpr: Any) -> int:
    """Of matrix products and convolutions, as the papers count them."""
    total = 0
    for equation in jaxpr.eqns:
        name, outputs = equation.primitive.name, sum(v.aval.size for v in equation.outvars)
        if name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            total += outputs * math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
        elif name == "conv_general_dilated":
            total += outputs * math.prod(equation.invars[1].aval.shape[:3])
        else:  # the last branch of `platform_dependent` is the plain form
            total += sum(map(multiply_adds, list(jaxprs_in_params(equation.params))[-1:]))
    return total


def measure(module: nn.Module, shape: tuple[int, ...]) -> tuple[int, int, float]:
    """Parameters, multiply-adds and seconds, for two inputs of `shape`."""
    rng = np.random.default_rng(0)
    inputs = jax.device_put(list(rng.normal(size=(2, *shape)).astype(Precision.choose().dtype)))
    shapes = jax.eval_shape(module.init, jax.random.key(0), *inputs)
    variables = jax.device_put(
        jax.tree.map(lambda s: rng.uniform(0, 0.01, s.shape).astype(s.dtype), shapes)
    )
    # Window attention's products are matrix products only in its definition.
    plain = module.clone(implementation="im2col") if hasattr(module, "implementation") else module
    count = multiply_adds(jax.make_jaxpr(plain.apply)(variables, *inputs).jaxpr)
    run = functools.partial(jax.jit(module.apply), variables, *inputs)
    (seconds,) = race(
        lambda: jax.block_until_ready(run()), repeats=20 if shape[0] == 1 else 5, warm_ups=2
    )
    return sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])), count, seconds


def main() -> None:
    tune_process()
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {Precision.choose().dtype}\n")
    rows = [["Table 1", "multiply-adds, M", "paper", "ms"]]
    for side, papers in (16, (10.0, 2.3)), (32, (153.1, 9.0)):
        for block, paper in zip((CoAttention(), MotionGuidance(cascade=1)), papers, strict=True):
            _, count, seconds = measure(block, (1, side, side, 64))
            label = f"{type(block).__name__}, 64 x {side} x {side}"
            rows.append([label, f"{count / 1e6:.2f}", str(paper), f"{1e3 * seconds:.2f}"])
    print(format_table(rows), end="\n\n")

    batch = 130 if on_accelerator() else 4
    parameters, count, latency = measure(MotionGuidedNet(), (1, 384, 672, 3))
    seconds = measure(MotionGuidedNet(), (batch, 384, 672, 3))[2]
    rows = [
        ["Tables 4 and 5", "here", "paper (RTX 2080 Ti)"],
        ["parameters, M", f"{parameters / 1e6:.2f}", "6.4"],
        ["multiply-adds, G", f"{count / 1e9:.2f}", "5.4"],
        ["latency, ms", f"{1e3 * latency:.1f}", "15"],
        ["batch", str(batch), "130"],
        ["frames a second", f"{batch / seconds:.1f}", "161"],
    ]
    print(format_table(rows))


if __name__ == "__main__":
    main()
