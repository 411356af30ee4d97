"""Segmenting on a CPU, against the same weights on OpenVINO, ONNX Runtime and PyTorch."""

import functools
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import jax
import numpy as np
import torch
from flax.traverse_util import flatten_dict
from safetensors.numpy import save_file
from safetensors.torch import save_model

from benchmarks.baselines import pipeline
from benchmarks.baselines.pairs import motion_pair
from benchmarks.speed_commands import UVOS, run
from benchmarks.timing import Row, race, require_agreement
from benchmarks.workloads import generated_frames
from uvos_jax.weights import read_model

MOTION_ENGINES = "openvino", "onnxruntime", "motion-torch"
# A program that uses the library and sets nothing up.
FUNCTION = """
import sys, cv2, uvos_jax
frames, out, *options = sys.argv[1:]
masks = uvos_jax.segment(uvos_jax.load(**dict.fromkeys(options, True)), frames)
for index, mask in enumerate(masks):
    cv2.imwrite(f"{out}/{index:05d}.png", mask.view("uint8") * 255)
"""
MASK_TOLERANCE = 0.05  # of the object's area: we steady the masks, and both sides round

Ours = dict[str, Sequence[object]]  # a row's name to its command, where IN and OUT are folders


def _motion_files(scratch: Path) -> dict[str, Path]:
    _, baseline = motion_pair()
    onnx, state = scratch / "motion.onnx", scratch / "motion.safetensors"
    pictures = tuple(torch.zeros(1, 3, *pipeline.MOTION_SIZE[::-1]) for _ in range(2))
    torch.onnx.export(baseline, pictures, onnx, dynamo=False, opset_version=17)
    save_model(baseline, str(state))
    return {name: state if name == "motion-torch" else onnx for name in MOTION_ENGINES}


def _command(*options: str) -> Sequence[object]:
    return *UVOS, "segment", "IN", "-o", "OUT", "--overwrite", *options


def _function(*options: str) -> Sequence[object]:
    return sys.executable, "-c", FUNCTION, "IN", "OUT", *options


def _race_processes(
    scratch: Path, ours: Ours, engines: dict[str, Path], shape: tuple[int, int, int], repeats: int
) -> list[Row]:
    """Our rows against the fastest engine, then a row for each engine."""
    frames, (count, height, _) = Path(tempfile.mkdtemp(dir=scratch)), shape
    for frame in generated_frames(*shape):
        cv2.imwrite(str(frames / f"{frame.name}.jpg"), frame.pixels[..., ::-1])
    commands = ours | {
        name: (sys.executable, "-m", pipeline.__name__, name, model, "IN", "OUT")
        for name, model in engines.items()
    }
    outs = {name: Path(tempfile.mkdtemp(dir=scratch)) for name in commands}
    calls = [
        functools.partial(run, *({"IN": frames, "OUT": outs[name]}.get(str(w), w) for w in words))
        for name, words in commands.items()
    ]
    seconds = dict(zip(commands, race(*calls, repeats=repeats, warm_ups=0), strict=True))
    fastest = min(engines, key=seconds.__getitem__)

    def masks(name: str) -> list[np.ndarray | None]:
        return [cv2.imread(str(path), 0) for path in sorted(outs[name].glob("*.png"))[::5]]

    return [
        Row(
            f"{name}, {count} x {height}p",
            seconds[name],
            seconds[fastest] if name in ours else None,
            f"{count / seconds[name]:.1f} frames/s; "
            + require_agreement(name, masks(name), masks(fastest), MASK_TOLERANCE),
        )
        for name in commands
    ]


def segment(scratch: Path) -> Iterator[Row]:
    """Whole processes. The commands' compiled programs are cached."""
    engines = _motion_files(scratch)
    commands = {"uvos segment": _command(), "uvos segment --fast": _command("--fast")}
    functions = {"uvos_jax.segment": _function(), "uvos_jax.segment, fast": _function("fast")}
    fastest = dict([next(iter(engines.items()))])
    _race_processes(scratch, commands, engines, (2, 480, 854), repeats=1)  # fills the caches
    yield from _race_processes(scratch, commands | functions, engines, (300, 480, 854), repeats=1)
    for shape in (40, 360, 640), (120, 1080, 1920):
        yield from _race_processes(scratch, commands, fastest, shape, repeats=1)


def segment_mixed(scratch: Path) -> Iterator[Row]:
    flat = flatten_dict(read_model("mixed").variables, sep="/")
    model = scratch / "mixed.safetensors"
    save_file({path.partition("/")[2]: np.ascontiguousarray(x) for path, x in flat.items()}, model)
    ours = {"uvos segment --weights mixed": _command("--weights", "mixed")}
    _race_processes(scratch, ours, {"mixed-torch": model}, (2, 480, 854), repeats=1)
    yield from _race_processes(scratch, ours, {"mixed-torch": model}, (100, 480, 854), repeats=3)


def engines(scratch: Path) -> Iterator[Row]:
    """The motion-guided network alone: one frame at a time, on all cores."""
    first, second = (frame.pixels for frame in generated_frames(2, *pipeline.MOTION_SIZE[::-1]))
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    pictures = pipeline.network_inputs(first, second, dis)
    network, variables, _ = read_model("motion")
    network = network.for_precision(None)
    apply = jax.jit(network.apply, compiler_options=network.compiler_options())
    inputs = jax.device_put([variables, *(p.transpose(0, 2, 3, 1) for p in pictures)])

    def ours() -> np.ndarray:
        return np.asarray(apply(*inputs))

    for name, model in _motion_files(scratch).items():
        infer = pipeline.ENGINES[name](str(model), shared=False)()  # type: ignore[operator]
        theirs = functools.partial(infer, pictures)
        note = require_agreement(name, ours() > 0, theirs()[:, 0] > 0, MASK_TOLERANCE)
        seconds = race(ours, theirs, repeats=45)
        yield Row(f"motion network, against {name}", seconds[0], seconds[1], note)
