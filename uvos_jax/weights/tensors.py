"""Safetensors files, from a path or from the Hugging Face hub."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import jax.numpy as jnp  # also teaches NumPy bfloat16
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from uvos_jax.errors import InputError

TENSORS = "model.safetensors"


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """The floating-point tensors of a file, or of a folder's `model.safetensors`, as float32."""
    path = path / TENSORS if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        tensors = _read_pytorch(path) if path.suffix in (".pth", ".pt") else load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path}: the weights are truncated or damaged ({error})") from None
    floats = {k: v for k, v in tensors.items() if jnp.issubdtype(v.dtype, jnp.floating)}
    return {name: tensor.astype(np.float32, copy=False) for name, tensor in floats.items()}


def _read_pytorch(path: Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ImportError:
        raise InputError(f"{path}: reading this format needs PyTorch: pip install torch") from None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        return {name: tensor.float().numpy() for name, tensor in state.items()}
    except Exception as error:  # unpickling fails in many ways
        raise InputError(f"{path}: this is no PyTorch state dict ({error})") from None


def fingerprint(tensors: Iterable[np.ndarray]) -> str:
    """SHA-256 of the values as float16, so that a half-precision copy has the same one."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.astype("<f2").tobytes())
    return digest.hexdigest()


def download(repository: str, name: str = TENSORS, advice: str = "") -> Path:
    """A file of a hub repository, from the hub's cache when there is no network."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # the hub client has no common error class
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{repository}: cannot fetch {name}: {cause} {advice}".strip()) from None
