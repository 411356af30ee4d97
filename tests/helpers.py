"""Tiny models, configs and data sets."""

import functools
import json
import runpy
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import path_aware_map
from orbax.checkpoint import v1 as ocp
from PIL import Image

from uvos_jax.datasets.generated import generate_clip
from uvos_jax.models import MixedTransformer, MotionGuidedNet
from uvos_jax.training import load_config
from uvos_jax.weights import Model, Preprocessing

ROOT = Path(__file__).parents[1]
SMALL = ROOT / "tests/small_config.py"
CONFIGS = [
    f"{file.relative_to(ROOT / 'configs')}{row and ':' + row}"
    for file in sorted((ROOT / "configs").rglob("*.py"))
    for row in runpy.run_path(str(file)).get("ROWS", [""])
]
TINY = {
    MotionGuidedNet: {"width": 0.25, "max_repeats": 1},
    MixedTransformer: {"width": 16, "heads": 2, "layers": 1, "position_grid": (3, 3)},
}


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def random_variables(module, *inputs, seed=0, **options):
    """Variables without zeros or ones that would hide a mistake, made without compiling."""
    rng = np.random.default_rng(seed)
    init = functools.partial(module.init, **options) if inputs else module.initial_variables

    def draw(path, leaf):
        if path[-1] in ("var", "scale", "temperature"):
            return rng.uniform(0.5, 1.5, leaf.shape).astype(np.float32)
        spread = np.prod(leaf.shape[:-1]) ** -0.5 if leaf.ndim > 1 else 0.3
        return rng.normal(0, spread, leaf.shape).astype(np.float32)

    return path_aware_map(draw, jax.eval_shape(init, jax.random.key(0), *inputs))


def tiny_model(kind=MixedTransformer, **options):
    network = kind(**TINY[kind] | options)
    return Model(network, random_variables(network), Preprocessing(size=(32, 64)))


def tiny_settings(name, *overrides):
    """Overrides that keep a config file's recipe, on a tiny network that starts at random."""
    config = load_config(ROOT / "configs" / name)
    small = [f"model.{key}={value}" for key, value in TINY.get(config.network, {}).items()]
    small += ["model.frozen_layers=1", "views=6,4,3", "crop=24,40"] if config.views else []
    small += ["pretrained=False", "size=32,64", "batch_size=4", "steps=2", "workers=2"]
    return [*small, *overrides]


def tiny_config(name, *overrides):
    return load_config(ROOT / "configs" / name, tiny_settings(name, *overrides))


def tiny_arguments(name, *overrides):
    settings = tiny_settings(name, *overrides)
    return ["--config", str(ROOT / "configs" / name), *(f"--config.{s}" for s in settings)]


def logged(workdir, key):
    entries = map(json.loads, (workdir / "log.jsonl").read_text().splitlines())
    return {entry["step"]: entry[key] for entry in entries if key in entry}


def saved(workdir, step):
    """A checkpoint's trees, as NumPy arrays."""
    path = workdir / "checkpoints" / str(step)
    shapes = ocp.checkpointables_metadata(path).metadata
    return ocp.load_checkpointables(
        path, jax.tree.map(lambda x: np.empty(x.shape, x.dtype), shapes)
    )


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def load(path):
    with Image.open(path) as image:
        return np.array(image)


def write_small_data(root):
    davis = root / "DAVIS2016"
    (davis / "ImageSets/480p").mkdir(parents=True)
    for split, seeds in {"train": (0, 1), "val": (2,)}.items():
        lines = []
        for seed in seeds:
            for t, pictures in enumerate(generate_clip(seed, 5, 48, 96)):
                kinds = {"JPEGImages": "jpg", "Annotations": "png", "Depth": "png"}
                paths = [f"{kind}/480p/clip{seed}/{t:05d}.{end}" for kind, end in kinds.items()]
                for path, pixels in zip(paths, pictures, strict=True):
                    save(davis / path, pixels)
                lines.append(f"/{paths[0]} /{paths[1]} \n")
        (davis / f"ImageSets/480p/{split}.txt").write_text("".join(lines))
    for seed in range(10, 16):
        frame, mask, _ = next(generate_clip(seed, 1, 64, 8 * seed - 32))
        save(root / f"DUTS-TR/DUTS-TR-Image/still{seed}.jpg", frame)
        save(root / f"DUTS-TR/DUTS-TR-Mask/still{seed}.png", mask)
    return root


def assert_trees_close(actual, expected, tolerance):
    def compare(path, a, b):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance, err_msg=jax.tree_util.keystr(path))

    jax.tree.map_with_path(compare, actual, expected)


def stored_example():
    """A generated frame and its flow at 384 x 672, and every seventh of PyTorch's logits."""
    with np.load(ROOT / "tests/stored/motion_logits.npz") as stored:
        frame, flow = (stored[name][None].repeat(3, 1).repeat(3, 2) for name in ("frame", "flow"))
        return (frame, flow.astype(np.float32)), stored["logits"]
