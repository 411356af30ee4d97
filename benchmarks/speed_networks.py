"""The networks, their training steps, the kernel and the cue estimators, against PyTorch.

On a GPU the baselines run in bfloat16 under `torch.compile` with CUDA graphs. On a CPU they run
eagerly in float32. Both are channels-last.
"""

import functools
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
import torchvision
import transformers
from safetensors.torch import save_file

from benchmarks.baselines import motion_torch
from benchmarks.baselines.pairs import PAIRS
from benchmarks.timing import Row, queued, race, require_agreement
from benchmarks.window_attention_oracle import draw, with_gradient
from benchmarks.workloads import NETWORK_SHAPES, RECIPES, Trainer, generated_frames, recipe
from uvos_jax.cues.depth import Midas
from uvos_jax.cues.flow import Dis
from uvos_jax.cues.raft import RaftFlow
from uvos_jax.inference.preprocessing import network_inputs
from uvos_jax.runtime.devices import on_accelerator
from uvos_jax.runtime.precision import Precision
from uvos_jax.training.input.augmentation import Augmentation, augment
from uvos_jax.weights import Preprocessing

ON_GPU = on_accelerator()
DEVICE = "cuda" if ON_GPU else "cpu"
TOLERANCE = 0.05 if ON_GPU else 1e-3  # bfloat16 on both sides, or float32
LOOP = 20 if ON_GPU else 1  # launches between waits
H100_BYTES_PER_SECOND = 3.35e12


def tuned(function: Any) -> Any:
    torch.backends.cudnn.benchmark = True
    function = torch.autocast(DEVICE, torch.bfloat16, enabled=ON_GPU, cache_enabled=False)(function)
    return torch.compile(function, mode="reduce-overhead") if ON_GPU else function


def placed(module: Any) -> Any:
    return module.to(DEVICE, memory_format=torch.channels_last)


def to_torch(x: Any) -> torch.Tensor:
    """A channels-last array as PyTorch's [B, C, H, W]."""
    return torch.tensor(np.array(x, np.float32), device=DEVICE).permute(0, 3, 1, 2)


def to_numpy(x: torch.Tensor) -> np.ndarray:
    return x.detach().float().cpu().numpy()


def compare(
    work: str, ours: Callable[[], Any], theirs: Callable[[], Any], note: str, repeats: int = 5
) -> Row:
    def wait(_: Any) -> None:
        if ON_GPU:
            torch.cuda.synchronize()

    runs = queued(ours, jax.block_until_ready, LOOP), queued(theirs, wait, LOOP)
    seconds = race(*runs, repeats=repeats)
    return Row(work, seconds[0] / LOOP, seconds[1] / LOOP, note)


def frame_pair() -> tuple[np.ndarray, np.ndarray]:
    first, second = (frame.pixels for frame in generated_frames(2, 384, 672))
    return first, second


@torch.no_grad()
def _network_row(name: str, batch: int) -> Row:
    frame, _ = pair = frame_pair()
    cues = frame[None], Dis()([pair])[0][None], frame[None, ..., 0]
    (network, variables, _), baseline = PAIRS[name]()
    dtype = Precision.choose().dtype
    inputs = network_inputs(Preprocessing(), *cues, dtype)[: 2 + network.uses_depth]  # type: ignore[arg-type]
    inputs = [x.repeat(batch, 0) for x in inputs]
    apply = jax.jit(network.apply, compiler_options=network.compiler_options())
    ours = functools.partial(apply, jax.device_put(variables), *inputs)
    theirs = functools.partial(tuned(placed(baseline).forward), *map(to_torch, inputs))
    note = require_agreement(name, ours(), to_numpy(theirs()[:, 0]), TOLERANCE)
    return compare(f"{name} network, batch {batch}", ours, theirs, note)


def networks(scratch: Path) -> Iterator[Row]:
    if ON_GPU:
        yield _network_row("motion", 32)
    yield _network_row("motion", 1)
    yield _network_row("mixed", 16 if ON_GPU else 1)


def _training_row(name: str, batch_size: int, scratch: Path) -> Row:
    """Ours includes decoding and augmentation. The baseline gets one finished batch."""
    (network, variables, _), baseline = PAIRS[name]()
    config = recipe(RECIPES[name], f"batch_size={batch_size}", f"steps={10 * LOOP}")
    config.precision = Precision.choose().dtype.name  # as the baseline's
    config.model.update({k: v for k, v in network.options().items() if k in config.model})
    trainer = Trainer(config, scratch, variables)
    samples = jax.tree.map(lambda x: x[0], next(trainer.pipeline.batches()))
    *cues, truth = jax.jit(jax.vmap(functools.partial(augment, Augmentation())))(samples)
    inputs, target = (
        [*map(to_torch, network_inputs(Preprocessing(), *cues))],
        to_torch(truth[..., None]),
    )

    def loss_of() -> torch.Tensor:
        logits = baseline(*inputs).float()
        overlap, total = (
            (logits.sigmoid() * target).sum((1, 2, 3)),
            (logits.sigmoid() + target).sum((1, 2, 3)),
        )
        iou = (overlap + 1) / (total - overlap + 1)
        return F.binary_cross_entropy_with_logits(logits, target) + (1 - iou).mean()

    optimizer = torch.optim.AdamW(placed(baseline).train().parameters(), 1e-5, fused=True)
    forward = tuned(loss_of)

    def theirs() -> torch.Tensor:
        optimizer.zero_grad()
        (loss := forward()).backward()
        torch.nn.utils.clip_grad_norm_(baseline.parameters(), 1.0)
        optimizer.step()
        return loss

    note = require_agreement(name, trainer()["loss"], theirs().item(), TOLERANCE)
    trainer.meter.restart()
    row = compare(f"{name} train step, batch {batch_size}", trainer, theirs, note)
    trainer.meter.restart()
    queued(trainer, jax.block_until_ready, 2 * LOOP)()
    return row._replace(note=f"{note}; input wait {trainer.meter.summary()['input_wait']:.1%}")


def training(scratch: Path) -> Iterator[Row]:
    yield _training_row("motion", 16 if ON_GPU else 4, scratch)
    yield _training_row("mixed", 8 if ON_GPU else 1, scratch)


def kernel(scratch: Path) -> Iterator[Row]:
    """Forward and backward. Without a GPU this times the XLA form."""
    implementation, batch = ("hopper", 32) if ON_GPU else ("xla", 1)
    attend = tuned(motion_torch.window_attention)

    def row(shape: tuple[int, ...]) -> Row:
        arrays = draw((batch, *shape), Precision.choose().dtype.name)
        guide, values, cotangent = (to_torch(x).to(getattr(torch, x.dtype.name)) for x in arrays)
        leaves = guide.requires_grad_(), values.requires_grad_()
        ours = functools.partial(with_gradient(3, implementation), *arrays)

        def theirs() -> tuple[torch.Tensor, ...]:
            return torch.autograd.grad(attend(*leaves), leaves, cotangent)

        note = require_agreement(
            "kernel", jnp.moveaxis(ours()[1], 3, 1), to_numpy(theirs()[0]), TOLERANCE
        )
        floor = (3 * arrays[0].nbytes + 5 * arrays[1].nbytes) / H100_BYTES_PER_SECOND
        note += f"; an H100's memory floor is {1e3 * floor:.3f} ms" * ON_GPU
        return compare(
            f"window attention ({implementation}), {(batch, *shape)}", ours, theirs, note
        )

    yield from map(row, NETWORK_SHAPES)


@torch.no_grad()
def cues(scratch: Path) -> Iterator[Row]:
    """From uint8 frames on the host to maps on the host. RAFT's weights are random."""
    torch.manual_seed(0)
    raft = torchvision.models.optical_flow.raft_small().eval()
    save_file(raft.state_dict(), scratch / "raft.safetensors")
    flow, run_raft = RaftFlow(scratch / "raft.safetensors"), tuned(lambda a, b: raft(a, b)[-1])
    pairs = [*pairwise(f.pixels.copy() for f in generated_frames(flow.batch_size + 1, 384, 672))]
    placed(raft)

    def scaled(pictures: Any) -> torch.Tensor:
        return torch.from_numpy(np.stack(pictures)).to(DEVICE).permute(0, 3, 1, 2) / 127.5 - 1

    def their_flow() -> np.ndarray:
        return to_numpy(run_raft(*map(scaled, zip(*pairs, strict=True))).permute(0, 2, 3, 1))

    note = require_agreement("RAFT", flow(pairs), their_flow(), TOLERANCE)
    yield compare(f"RAFT-small, batch {len(pairs)}", lambda: flow(pairs), their_flow, note, 3)

    dpt = placed(transformers.DPTForDepthEstimation.from_pretrained("Intel/dpt-large").eval())
    depth, run_dpt = Midas(), tuned(lambda x: dpt(x).predicted_depth)
    frames = [pairs[0][0][:, :384]] * depth.batch_size

    def their_depth() -> np.ndarray:
        return to_numpy(run_dpt(scaled(frames)))

    note = require_agreement("DPT", depth(frames), their_depth(), TOLERANCE)
    yield compare(f"DPT-Large, batch {len(frames)}", lambda: depth(frames), their_depth, note, 3)
