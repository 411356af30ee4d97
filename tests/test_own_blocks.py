"""A researcher's block in a network's slot: what it is given, and how its own fields are set."""

import functools

import flax.linen as nn
import pytest

from tests.helpers import ROOT, random_variables, tiny_config, tiny_model
from uvos_jax import InputError
from uvos_jax.models import MotionGuidedNet
from uvos_jax.nn import Fusion, LowRank, MixedAttention, TokenBlock
from uvos_jax.training import load_config
from uvos_jax.training.config import network_of
from uvos_jax.weights import Model, Preprocessing, export_model, read_model

CONFIG = """
import flax.linen as nn
from uvos_jax.models import MixedTransformer
from uvos_jax.training import default_config

class Mine(nn.Module):
    depth: int = 2
    sides: tuple = (1, 1)

    @nn.compact
    def __call__(self, tokens):
        return tokens + self.param("own", nn.initializers.zeros, (self.depth, *self.sides)).sum()

def get_config():
    config = default_config(MixedTransformer)
    config.model.update(width=16, heads=2, layers=1, position_grid=(3, 3), refine_edges=False)
    config.model.enhancement = Mine
    return config
"""


@pytest.fixture
def config_file(tmp_path):
    (tmp_path / "mine.py").write_text(CONFIG)
    return tmp_path / "mine.py"


def own_shape(network):
    return random_variables(network)["params"]["encoder_0"]["enhancement"]["own"].shape


def test_a_field_with_the_name_of_an_option_keeps_its_own_value(config_file):
    network = network_of(load_config(config_file))
    assert network.depth is True and own_shape(network) == (2, 1, 1)


def test_fields_set_on_the_command_line_are_stored_with_the_weights(config_file, tmp_path):
    overrides = "model.enhancement.depth=5", "model.enhancement.sides=3,4"
    network = network_of(load_config(config_file, overrides))
    assert own_shape(network) == (5, 3, 4)
    export_model(Model(network, random_variables(network), Preprocessing()), tmp_path / "export")
    assert own_shape(read_model(tmp_path / "export", load_config(config_file)).network) == (5, 3, 4)
    with pytest.raises(InputError, match=r"your own code \(Mine\)"):
        read_model(tmp_path / "export")
    with pytest.raises(InputError, match="no field 'dept'; it has depth, sides"):
        load_config(config_file, ["model.enhancement.dept=5"])


def test_an_included_block_with_a_field_set_loads_without_a_config(tmp_path):
    network = network_of(tiny_config("mixed.py:whole", "model.enhancement.groups=2"))
    export_model(Model(network, random_variables(network), Preprocessing()), tmp_path)
    assert read_model(tmp_path).network.enhancement.keywords == {"groups": 2}


def test_weights_stored_when_options_were_given_by_name_load_once_the_config_sets_them(tmp_path):
    class Shift(nn.Module):
        window: int

        @nn.compact
        def __call__(self, appearance, motion):
            return appearance + self.param("shift", nn.initializers.zeros, (self.window,)).sum()

    config = load_config(ROOT / "configs/motion.py")
    config.model.guidance = functools.partial(Shift, window=7)
    model = tiny_model(MotionGuidedNet, guidance=config.model.guidance, window=7)
    export_model(model._replace(network=model.network.clone(guidance=Shift)), tmp_path)
    assert read_model(tmp_path, config).network.guidance is config.model.guidance
    config.model.guidance = Shift
    with pytest.raises(InputError, match=r"Shift: .*'window'.*functools\.partial"):
        read_model(tmp_path, config)


def test_a_subclass_is_given_the_fields_of_its_base():
    seen = []

    class Attention(TokenBlock):
        @nn.compact
        def __call__(self, tokens):
            seen.append((self.heads, self.counts))
            return LowRank(nn.Dense(tokens.shape[-1]), 3, name="out")(tokens)

    class Finest(Fusion):
        def __call__(self, maps, train):
            seen.append(self.widths)
            return maps[0]

    network, variables, _ = tiny_model(attention=Attention, half_size_cues=True, depth=False)
    tiny_model(MotionGuidedNet, fusion=Finest)
    assert seen == [(2, (5, 2)), (1, (5, 2)), (1, (5, 2)), (8, 8, 24)]
    out = variables["params"]["encoder_0"]["attention"]["out"]
    assert network.frozen([f"out/{name}" for name in out]) == {"out/kernel"}


def test_what_a_partial_has_set_is_not_overridden():
    attention = functools.partial(MixedAttention, shared_projections=False)
    _, variables, _ = tiny_model(attention=attention, shared_projections=True)
    assert "qkv_0" in variables["params"]["encoder_0"]["attention"]


def test_a_misspelt_block_is_refused_by_name():
    with pytest.raises(InputError, match="'MotionGuidence' is not a block"):
        random_variables(network_of(tiny_config("motion.py", "model.guidance=MotionGuidence")))
