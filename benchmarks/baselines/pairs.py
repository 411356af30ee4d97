"""Each of our networks beside a PyTorch baseline that has the same weights."""

import torch
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import eval_shape, random

from benchmarks.baselines import mixed_torch, motion_torch
from benchmarks.baselines.names import MIXED, MOTION, export_tensors
from uvos_jax.models import MixedTransformer
from uvos_jax.weights import Model, Preprocessing, read_model
from uvos_jax.weights.names import import_tensors


def motion_pair() -> tuple[Model, torch.nn.Module]:
    """The shipped weights."""
    model, baseline = read_model("motion"), motion_torch.MotionNet().eval()
    baseline.load_state_dict(
        motion_torch.shaped_for(baseline, export_tensors(model.variables, MOTION))
    )
    return model, baseline


@torch.no_grad()
def mixed_pair() -> tuple[Model, torch.nn.Module]:
    """Random weights, with no part switched off."""
    torch.manual_seed(0)
    network, baseline = (
        MixedTransformer(position_grid=mixed_torch.GRID),
        mixed_torch.MixedNet().eval(),
    )
    for name, parameter in baseline.named_parameters():
        if name.endswith(("scales", "position", "class_token", "modality")):
            parameter.normal_(0, 0.3)

    tensors = {name: tensor.numpy().copy() for name, tensor in baseline.state_dict().items()}
    tensors["position"] = tensors["position"].transpose(0, 2, 3, 1)
    tensors["class_token"], tensors["modality"] = tensors["class_token"][0], tensors["modality"][0]
    for block in [name.removesuffix(".scales") for name in tensors if name.endswith(".scales")]:
        scales, gate = tensors[f"{block}.scales"], tensors[f"{block}.parts.1.gate.weight"]
        for part, scale in zip(("attention", "enhancement", "mlp"), scales, strict=True):
            tensors[f"{block}.{part}_scale"] = scale
        tensors[f"{block}.parts.1.gate_kernel"] = gate.reshape(4, -1, gate.shape[1]).mT
    wanted = flatten_dict(eval_shape(network.initial_variables, random.key(0)), sep="/")
    variables = unflatten_dict(import_tensors(wanted, tensors, MIXED, "the baseline"), sep="/")
    return Model(network, variables, Preprocessing()), baseline


PAIRS = {"motion": motion_pair, "mixed": mixed_pair}
