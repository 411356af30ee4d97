"""Frames to masks on another engine, with decoding and DIS flow in threads beside the network.

    python -m benchmarks.baselines.pipeline ENGINE MODEL FRAMES_DIR OUT_DIR

MODEL is the motion-guided network as ONNX for `openvino` and `onnxruntime`, its state dict for
`motion-torch`, and our own tensors for `mixed-torch`. Each engine takes its fastest precision. It
pairs every frame with the next and does not steady the masks, so it does less than we do.
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np

MOTION_SIZE, MIXED_SIZE = (576, 320), (672, 384)  # as ours
STRETCH = 25  # frames that a thread takes at a time
MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
STD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
_STOPS = np.cumsum([0, 15, 6, 4, 11, 13, 6])
_CORNERS = [[1, 1, 0, 0, 0, 1, 1], [0, 1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1, 0]]
INK = 1 - np.array([np.interp(np.linspace(0, 54, 1024), _STOPS, c) for c in _CORNERS], np.float32)

Infer = Callable[[list[np.ndarray]], np.ndarray]  # frame and flow [1, 3, H, W] to [1, 1, H, W]


def openvino(model: str, shared: bool = True, **settings: str) -> Callable[[], Infer]:
    """Each engine returns a maker of calls. With `shared`, a thread on every core will make one."""
    from openvino import Core

    settings["PERFORMANCE_HINT"] = "THROUGHPUT" if shared else "LATENCY"
    network = Core().compile_model(model, "CPU", settings)

    def make() -> Infer:
        request = network.create_infer_request()
        return lambda pictures: request.infer(pictures)[0]

    return make


def onnxruntime(model: str, shared: bool = True) -> Callable[[], Infer]:
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = 1 if shared else os.process_cpu_count()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # only between calls
    session = InferenceSession(model, options)
    names = [given.name for given in session.get_inputs()]
    return lambda: lambda pictures: session.run(None, dict(zip(names, pictures, strict=True)))[0]


def _torch(network: Any, shared: bool) -> Callable[[], Infer]:
    import torch

    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    network = network.eval().to(dtype, memory_format=torch.channels_last)

    @torch.inference_mode()
    def infer(pictures: list[np.ndarray]) -> np.ndarray:
        inputs = (torch.tensor(p).to(dtype, memory_format=torch.channels_last) for p in pictures)
        return network(*inputs).float().numpy()

    if shared:
        torch.set_num_threads(1)
    return lambda: infer


def motion_torch(model: str, shared: bool = True) -> Callable[[], Infer]:
    from safetensors.torch import load_file

    from benchmarks.baselines.motion_torch import MotionNet

    network = MotionNet()
    network.load_state_dict(load_file(model))
    return _torch(network, shared)


def mixed_torch(model: str, shared: bool = True) -> Callable[[], Infer]:
    from safetensors.torch import load_file

    from benchmarks.baselines.frozen_torch import FrozenMixedNet

    return _torch(FrozenMixedNet(load_file(model)), shared)


ENGINES = {
    "openvino": openvino,
    "onnxruntime": onnxruntime,
    "motion-torch": motion_torch,
    "mixed-torch": mixed_torch,
}


def network_inputs(frame: np.ndarray, following: np.ndarray, dis: Any) -> list[np.ndarray]:
    """From two RGB pictures of the network's size."""
    greys = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (frame, following))
    length, angle = cv2.cartToPolar(*cv2.split(dis.calc(*greys, None)))
    ink = INK.take((angle * (1023 / 2 / np.pi)).astype(np.int32), 1)
    pictures = frame.transpose(2, 0, 1) / np.float32(255), 1 - length / max(length.max(), 1) * ink
    return [((picture - MEAN) / STD)[None] for picture in pictures]


def segment(engine: str, model: str, frames: str, out: str) -> None:
    make_infer, paths = ENGINES[engine](model), sorted(Path(frames).iterdir())  # type: ignore[operator]
    input_size = MIXED_SIZE if engine == "mixed-torch" else MOTION_SIZE
    cv2.setNumThreads(1)

    def read(index: int) -> tuple[np.ndarray, tuple[int, int]]:
        frame: Any = cv2.imread(str(paths[index]), cv2.IMREAD_COLOR_RGB)
        return cv2.resize(frame, input_size, interpolation=cv2.INTER_AREA), frame.shape[1::-1]

    def run(start: int) -> None:
        infer, dis = make_infer(), cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        following, size = read(start)
        for index in range(start, min(start + STRETCH, len(paths))):
            frame = following
            following, _ = read(index + 1 if index + 1 < len(paths) else index - 1)
            mask = cv2.resize(infer(network_inputs(frame, following, dis))[0, 0], size) > 0
            cv2.imwrite(f"{out}/{paths[index].stem}.png", mask * np.uint8(255))

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        list(pool.map(run, range(0, len(paths), STRETCH)))


if __name__ == "__main__":
    segment(*sys.argv[1:])
