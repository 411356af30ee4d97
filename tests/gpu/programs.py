"""The programs that a config runs on a GPU, at full size, traced from shapes alone."""

from types import SimpleNamespace

import jax
import numpy as np

from uvos_jax.inference.network_stage import jitted_logits
from uvos_jax.models.mixed import SKIPS
from uvos_jax.models.network import variable_shapes
from uvos_jax.ops.mesh import along
from uvos_jax.runtime.batching import default_batch_size
from uvos_jax.training.config import preprocessing_of
from uvos_jax.training.input.encoded import COARSE_STRIDE, Encoded
from uvos_jax.training.input.loader import Loader
from uvos_jax.training.input.views import jitted_encoding
from uvos_jax.training.step import TrainStep


def pretend_gpu(monkeypatch, capability=9.0):
    """Only JAX's answers about the machine change."""
    client = SimpleNamespace(platform_version="cuda 12")
    device = SimpleNamespace(platform="none", compute_capability=str(capability), client=client)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    monkeypatch.setattr(
        "jax._src.cudnn.fused_attention_stablehlo.check_cudnn_version", lambda: 91000
    )
    jax.clear_caches()


def programs(config, mesh):
    """Yields the name and the trace of the training step, inference and the encoding of views."""
    step, size = TrainStep(config, mesh), tuple(config.size)
    network, count = step.network, default_batch_size()

    def placed(tree, leading=(), axis=None):
        sharding = along(mesh, axis)
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*leading, *x.shape), x.dtype, sharding=sharding), tree
        )

    variables = placed(variable_shapes(network))
    sample = Loader(size, [], network.uses_depth or None).blank_sample()
    batch = placed(_view(config, network) if config.views else sample, (1, config.batch_size), 1)
    scalars = *placed((np.int32(0), np.float32(1))), placed(np.False_, (mesh.size,), 0)
    cues = [np.zeros((*size, 3), "u1"), np.zeros((*size, 2), "f4"), np.zeros(size, "u1")]
    cues = placed(cues[: 2 + network.uses_depth], (count,), 0)
    static = network, preprocessing_of(config), step.dtype, False
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        yield "train", step.jitted.trace(step.shapes, None, batch, *scalars)
        yield "infer", jitted_logits(network).trace(*static, variables, *cues)
        if config.views:
            modalities = tuple(range(2 + network.uses_depth))
            samples = placed(sample, (count,), 0)
            yield "views", jitted_encoding(config, network).trace(modalities, variables, samples)


def _view(config, network):
    width, crop = SKIPS * network.width, np.minimum(config.crop, config.size)
    counts = [1 + rows * columns for rows, columns in network.grids(config.size)]
    return Encoded(
        [np.zeros((count, width), "i1") for count in counts],
        [np.zeros(width, "f4") for _ in counts],
        np.zeros(np.array(config.size) // COARSE_STRIDE, "u1"),
        np.zeros(2, "i4"),
        *np.zeros((2, *crop, 3), "u1"),
        np.zeros(crop, "u1"),
    )
