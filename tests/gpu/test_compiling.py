"""XLA's CUDA compiler builds our programs for an H100 that is not there: `make test-gpu-compile`.

Mosaic and ptxas run, but nothing is autotuned or executed. Compiling cuDNN's attention needs the
driver, so the transformer has XLA's here, and test_lowering.py covers the other.
"""

import mmap
from importlib.resources import files

import jax
import pytest
from jax.experimental import topologies

from benchmarks.window_attention_oracle import with_gradient
from benchmarks.workloads import NETWORK_SHAPES
from tests.gpu.programs import pretend_gpu, programs
from tests.helpers import ROOT
from uvos_jax.ops.mesh import along, batch_mesh
from uvos_jax.training import load_config


@pytest.fixture(scope="module")
def h100():
    """A mesh of one, from the description of that card which the plugin holds as text."""
    with (files("jax_plugins.xla_cuda12") / "xla_cuda_plugin.so").open("rb") as file:
        plugin = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    at = plugin.find(b'\ndevice_description_str: "NVIDIA H100 80GB HBM3"')
    card = plugin[plugin.rfind(b"gpu_device_info {", 0, at) : plugin.find(b"\0", at)].decode()
    topology = topologies.get_topology_desc("gpu", "cuda", target_config=card, topology="1x1x1")
    return batch_mesh(topology.devices)


@pytest.mark.parametrize("shape", NETWORK_SHAPES)
def test_the_kernel_and_its_gradient_compile(h100, shape):
    *pixels, depth, channels = shape
    arrays = [
        jax.ShapeDtypeStruct((16, *pixels, width), "bfloat16", sharding=along(h100, 0))
        for width in (depth, channels, channels)
    ]
    with jax.sharding.use_abstract_mesh(h100.abstract_mesh):
        text = with_gradient(3, "hopper").lower(*arrays).compile().as_text()
    assert text.count('custom_call_target="mosaic_gpu') == 2


@pytest.mark.parametrize("name", ["motion.py", "mixed.py", "mixed.py:whole"])
def test_training_and_inference_compile_and_fit_the_card(h100, monkeypatch, name):
    pretend_gpu(monkeypatch)
    config = load_config(ROOT / "configs" / name, ["model.implementation=xla"])
    for _, traced in programs(config, h100):
        compiled = traced.lower().compile()
        assert 0 < compiled.memory_analysis().temp_size_in_bytes < 80e9
