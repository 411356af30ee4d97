"""Every config's default path on an H100 traces and lowers: `make test-gpu-lowering`."""

import jax
import pytest

from tests.gpu.programs import pretend_gpu, programs
from tests.helpers import CONFIGS, ROOT
from uvos_jax.training import load_config
from uvos_jax.training.sharding import data_mesh


@pytest.mark.parametrize("name", CONFIGS)
def test_the_config_lowers_forward_and_backward(monkeypatch, name):
    pretend_gpu(monkeypatch)
    config = load_config(ROOT / "configs" / name)
    for program, traced in programs(config, data_mesh(2, devices=jax.devices()[:2])):
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
        assert "bf16" in text
        assert ("@__cudnn$fmhaSoftmax(" in text.replace('"', "")) == ("mixed" in name)
        assert ("fmhaSoftmaxBackward" in text) == ("mixed" in name and program == "train")
