"""Check the kernels against float64, take training steps with each network, and print timings.

    python benchmarks/gpu_check.py               # on a Hopper GPU, or a TPU
    python benchmarks/gpu_check.py --interpret   # a small rehearsal on any machine

It needs no data and no network. The exit status is 1 if any result is wrong.
"""

import argparse
import functools
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import queued, race
from benchmarks.window_attention_oracle import (
    TOLERANCES,
    draw,
    exact_window_attention,
    relative_error,
    with_gradient,
)
from benchmarks.workloads import NETWORK_SHAPES, RECIPES, Trainer, generated_frames, recipe
from uvos_jax.cues.flow import Dis
from uvos_jax.datasets.generated import ensure_generated
from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.metrics import region_similarity
from uvos_jax.ops import window_attention
from uvos_jax.ops.attention import self_attention
from uvos_jax.ops.dispatch import configuration_of
from uvos_jax.runtime.precision import Precision
from uvos_jax.weights import read_model

# A check compiles and compares. What it returns times and prints, and says whether all was right.
Check = Callable[[], Callable[[], bool]]


def verdict(right: object) -> str:
    return "ok   " if right else "WRONG"


def microseconds(*calls: Callable[[], Any], count: int) -> list[float]:
    runs = (queued(call, jax.block_until_ready, count) for call in calls)
    return [1e6 * seconds / count for seconds in race(*runs, repeats=3)]


def check_kernel(
    kernel: str, size: int, shape: tuple[int, ...], dtype: str, count: int
) -> Callable[[], bool]:
    guide, values, cotangent = draw(shape, dtype)
    result, *gradients = exact_window_attention(guide, values, cotangent, size)
    calls: list[Callable[[], Any]] = []
    for name in kernel, "xla":
        calls.append(functools.partial(window_attention, guide, values, size, name))
        calls.append(functools.partial(with_gradient(size, name), guide, values, cotangent))
    outputs = jax.tree.leaves([call() for call in calls])
    errors = list(map(relative_error, outputs, [result, result, *gradients] * 2, strict=True))

    def report() -> bool:
        forward, both, xla_forward, xla_both = microseconds(*calls, count=count)
        right = all(error < TOLERANCES[dtype] for error in errors)
        print(
            f"{verdict(right)} K={size} {shape} {dtype}: "
            f"error {np.max(errors[:4]):.1e} (XLA {np.max(errors[4:]):.1e}); "
            f"forward {forward:.0f} us (XLA {xla_forward:.0f}); "
            f"with gradient {both:.0f} us (XLA {xla_both:.0f})"
        )
        if right and kernel == "hopper" and forward < xla_forward and both < xla_both:
            print(f"      for PROVEN_ON_HOPPER: {configuration_of(guide, values, size)},")
        return right

    return report


def check_cudnn_attention() -> Callable[[], bool]:
    qkv = np.random.default_rng(0).normal(size=(8, 1009, 3 * 384)).astype(jnp.bfloat16)

    def call(implementation: str, dtype: Any) -> Callable[[], Any]:
        def both(x: jax.Array) -> tuple[jax.Array, ...]:
            result, pull = jax.vjp(lambda x: self_attention(x, 6, implementation), x)
            return result, *pull(result)

        return functools.partial(jax.jit(both), jnp.asarray(qkv, dtype))

    with jax.default_matmul_precision("highest"):
        exact = jax.device_get(call("xla", jnp.float32)())
    calls = call("cudnn", jnp.bfloat16), call("xla", jnp.bfloat16)
    error = np.max(list(map(relative_error, calls[0](), exact, strict=True)))

    def report() -> bool:
        right, (cudnn, xla) = error < TOLERANCES["bfloat16"], microseconds(*calls, count=10)
        print(f"{verdict(right)} cuDNN: error {error:.1e}; {cudnn:.0f} us (XLA {xla:.0f})")
        return bool(right)

    return report


def check_weights(count: int) -> Callable[[], bool]:
    """The included weights in this device's type, against float32."""
    network, variables, preprocessing = read_model("motion")
    first, second = (frame.pixels for frame in generated_frames(2, *preprocessing.size))
    cues = first[None], Dis()([(first, second)])[0][None]
    with jax.default_matmul_precision("highest"):
        exact = jax.jit(network.apply)(variables, *network_inputs(preprocessing, *cues))  # type: ignore[arg-type]
    dtype = Precision.choose().dtype
    inputs = jax.device_put(variables), *network_inputs(preprocessing, *cues, None, dtype)  # type: ignore[arg-type]
    call = functools.partial(jax.jit(network.apply), *inputs)
    overlap = region_similarity(call()[0] > 0, exact[0] > 0)

    def report() -> bool:
        (time_taken,) = microseconds(call, count=count)
        right = overlap > 0.99
        print(f"{verdict(right)} motion weights: J {overlap:.3f}; {time_taken:.0f} us")
        return right

    return report


def check_training(name: str, data: Path, overrides: list[str]) -> Callable[[], bool]:
    start, config = time.perf_counter(), recipe(name, "steps=13", *overrides)
    trainer = Trainer(config, data)
    first_loss, launch = float(trainer()["loss"]), time.perf_counter() - start

    def report() -> bool:
        (step,) = microseconds(trainer, count=3)
        trainer.meter.settle()  # raises if a step was not finite
        print(
            f"ok    {name}, batch {config.batch_size}: loss {first_loss:.3f} after {launch:.0f} s; "
            f"{step / 1e3:.1f} ms a step, {1e6 * config.batch_size / step:.0f} samples/s"
        )
        return True

    return report


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--interpret", action="store_true")
    rehearse, device, start = parser.parse_args().interpret, jax.devices()[0], time.perf_counter()
    print(f"JAX {jax.__version__} on {device.device_kind}")
    if device.platform == "cpu" and not rehearse:
        parser.error("there is no accelerator; --interpret rehearses the check without one")

    kernel = ("tpu" if device.platform == "tpu" else "hopper") + "_interpreted" * rehearse
    cases: list[tuple[int, tuple[int, ...], str]] = [(3, (3, 7, 9, 5, 40), "float32")]
    cases += [(size, (2, 5, 7, 8, 32), "bfloat16") for size in (1, 5, 7, 9)]
    if not rehearse:
        cases += [(3, (batch, *shape), "bfloat16") for batch in (1, 16) for shape in NETWORK_SHAPES]

    data = Path(tempfile.mkdtemp())
    ensure_generated(data / "generated")
    small = ["size=64,96", "batch_size=2"] * rehearse
    checks: list[Check] = [
        functools.partial(check_training, n, data, small) for n in (*RECIPES.values(), "mixed.py")
    ]
    checks += [
        functools.partial(check_kernel, kernel, *case, 1 if rehearse else 100) for case in cases
    ]
    checks += [functools.partial(check_weights, 1 if rehearse else 100)]
    checks += [check_cudnn_attention] * (device.platform == "gpu")

    # Compiling is most of the time, so it overlaps. Timing waits until the device is quiet.
    with ThreadPoolExecutor(1 if rehearse else 8) as pool:
        pending = [pool.submit(check) for check in checks]
    failures = 0
    for check, future in zip(checks, pending, strict=True):
        if error := future.exception():
            print(f"FAILED {check}: {error!r}")
        failures += bool(error) or not future.result()()
    shutil.rmtree(data)
    seconds = time.perf_counter() - start
    print(f"{len(checks) - failures} passed, {failures} failed, in {seconds:.0f} s")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
