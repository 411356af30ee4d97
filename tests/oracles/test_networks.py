"""Our networks against timm, transformers, torchvision and the PyTorch baselines."""

import functools

import jax
import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers

from benchmarks.baselines import motion_torch
from benchmarks.baselines.pairs import mixed_pair, motion_pair
from tests.helpers import stored_example
from uvos_jax.cues.depth import Midas
from uvos_jax.cues.flow_picture import flow_picture
from uvos_jax.cues.raft import RaftFlow
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.media.flow_files import read_flow
from uvos_jax.media.pictures import read_frame
from uvos_jax.models import MixedTransformer, MotionGuidedNet
from uvos_jax.models.mobilenet import MobileNetV2
from uvos_jax.nn.resize import resize
from uvos_jax.weights import Preprocessing
from uvos_jax.weights.backbones import backbone_file, starting_variables

torch.set_grad_enabled(False)
FRAMES = np.array([frame for frame, _, _ in generate_clip(0, 2, 384, 672)])
FLOW = np.random.default_rng(0).normal(0, 3, (1, 12, 21, 2)).repeat(32, 1).repeat(32, 2)
PICTURES = network_inputs(Preprocessing(), FRAMES[:1], FLOW, FRAMES[1:, ..., 0])


def nchw(x):
    return torch.tensor(np.array(x)).float().permute(0, 3, 1, 2)


def check(ours, theirs, tolerance):
    error = np.abs(np.asarray(ours) - np.asarray(theirs)).max()
    print(
        f"largest difference {error:.1e} among values up to {np.abs(np.asarray(theirs)).max():.0f}"
    )
    assert error < tolerance


def test_mobilenet_matches_timm():
    """In float64, as this network amplifies float32's rounding to over 1e-4."""
    network = MotionGuidedNet()
    variables = starting_variables(network, backbone=backbone_file(network))
    oracle = timm.create_model(
        "mobilenetv2_100.ra_in1k", pretrained=True, features_only=True
    ).eval()
    variables = jax.tree.map(np.float64, variables)
    picture = np.float64(PICTURES[0][:, :192, :320])
    stages = oracle.double()(torch.tensor(picture).permute(0, 3, 1, 2))[1:]
    for stream in "appearance", "motion":
        x, own = picture, {name: tree[stream] for name, tree in variables.items()}
        for stage, expected in enumerate(stages):
            with jax.enable_x64():
                x = np.array(jax.jit(MobileNetV2().apply, static_argnums=2)(own, x, stage))
            check(x.transpose(0, 3, 1, 2), expected, 1e-9)


@pytest.mark.parametrize("shared", [True, False])
def test_the_encoder_starts_as_dinov2(shared):
    """In float64, as PyTorch's own float32 is off by 6e-4 on a flow picture."""
    network = MixedTransformer(depth=False, mixing=False, shared_projections=shared)
    variables = starting_variables(network, backbone=backbone_file(network))
    pictures = [np.float64(picture[:, :192, :320]) for picture in PICTURES[:2]]
    oracle = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small", dtype="float64")
    with jax.enable_x64():
        encode = functools.partial(network.apply, method="encode", capture_intermediates=True)
        captured = jax.jit(encode)(variables, *pictures)[1]["intermediates"]
        tokens = np.array(captured["encoder_11"]["__call__"][0])
        for modality, picture in enumerate(pictures):
            patches = torch.tensor(np.array(resize(picture, (168, 280)))).permute(0, 3, 1, 2)
            check(
                oracle.layernorm(torch.tensor(tokens[:, modality])),
                oracle.eval()(patches).last_hidden_state,
                1e-4,
            )


def test_the_motion_network_matches_its_baseline():
    (network, variables, preprocessing), oracle = motion_pair()
    logits = jax.jit(network.apply)(variables, *PICTURES[:2])
    check(logits, oracle(*map(nchw, PICTURES[:2]))[:, 0], 1e-3)
    check(flow_picture(FLOW[0]), motion_torch.flow_picture(FLOW[0]), 1e-5)

    # The stored logits are the oracle's float32 on another CPU, so they have its kind of error.
    inputs, stored = stored_example()
    pictures = [nchw(x) for x in network_inputs(preprocessing, *inputs)]
    rounded = oracle(*pictures)[0, 0, ::7, ::7]
    exact = oracle.double()(*(x.double() for x in pictures))[0, 0, ::7, ::7]
    own_error = (rounded - exact).abs().max().item()
    print(f"the oracle's float32 is off by {own_error:.1e}")
    check(stored, exact, 3 * own_error)


def test_the_mixed_transformer_matches_its_baseline():
    (network, variables, _), oracle = mixed_pair()
    check(jax.jit(network.apply)(variables, *PICTURES), oracle(*map(nchw, PICTURES))[:, 0], 1e-3)


def raft_difference(oracle, file, pair):
    expected = oracle.eval()(*(nchw(x[None] / 127.5 - 1) for x in pair))[-1][0].permute(1, 2, 0)
    difference = np.linalg.norm(RaftFlow(file)([pair])[0] - expected.numpy(), axis=-1).mean()
    print(f"mean difference {difference:.1e} px, in flow of {expected.norm(dim=-1).mean():.1f} px")
    return difference


@pytest.mark.parametrize("size", ["small", "large"])
def test_raft_matches_torchvision_with_random_weights(tmp_path, size):
    torch.manual_seed(0)
    oracle = torchvision.models.get_model(f"raft_{size}")
    for name, buffer in oracle.named_buffers():
        if "running" in name:
            buffer.uniform_(0.5, 1.5)
    torch.save(oracle.state_dict(), tmp_path / "raft.pth")
    assert raft_difference(oracle, tmp_path / "raft.pth", tuple(FRAMES[:, ::2, ::2])) < 0.01


def test_raft_small_on_middlebury(real):
    from safetensors.torch import load_file

    file, folder = real("raft-small.safetensors"), real("Middlebury")
    pair = tuple(read_frame(folder / f"other-data/RubberWhale/frame{n}.png") for n in (10, 11))
    oracle = torchvision.models.optical_flow.raft_small()
    oracle.load_state_dict(load_file(file))
    assert raft_difference(oracle, file, tuple(x[:384] for x in pair)) < 0.01

    truth = read_flow(folder / "other-gt-flow/RubberWhale/flow10.flo")
    error = np.linalg.norm(RaftFlow(file)([pair])[0] - truth, axis=-1)[truth.any(-1)].mean()
    print(f"endpoint error {error:.3f}")
    assert error < 0.325


def test_dpt_matches_transformers():
    pixels = transformers.AutoImageProcessor.from_pretrained("Intel/dpt-large", backend="pil")(
        FRAMES[0], return_tensors="pt"
    )
    oracle = transformers.DPTForDepthEstimation.from_pretrained("Intel/dpt-large").eval()
    expected = oracle(**pixels).predicted_depth[0].numpy()
    check(Midas()(FRAMES[:1])[0], expected, 1e-3 * expected.max())
