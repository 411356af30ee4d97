"""Where our parameters lie in the PyTorch baselines."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict

from uvos_jax.weights import names

_RESIDUAL = (
    (r"/(first|second|skip)/norm", r"/\1/1"),
    (r"/(first|second|skip)/kernel", r"/\1/0/kernel"),
)

MOTION = (
    *names.MOBILENET_V2,
    *((f"guidance_{stage}", f"guidance/{stage - 1}") for stage in (1, 2, 3)),
    (r"reduce_", "reduce/"),
    (r"level_(\d)_(\d)/residual_", r"\1/\2/"),
    *_RESIDUAL,
)

MIXED = (
    (r"embedding/project", "patches"),
    (r"embedding/", ""),
    (r"^(encoder|decoder)_", r"\1/"),
    (r"attention_norm", "norms/0"),
    (r"enhancement_norm", "norms/1"),
    (r"mlp_norm", "norms/2"),
    (r"/attention/", "/parts/0/"),
    (r"/enhancement/", "/parts/1/"),
    (r"mlp_in", "parts/2/0"),
    (r"mlp_out", "parts/2/2"),
    (r"gate_bias", "gate/bias"),
    (r"skip_norm_(\d)", r"skips/\1/0"),
    (r"skip_(\d)", r"skips/\1/1"),
    (r"merge/", "merge/1/"),
    (r"merge_norm", "merge/0"),
    (r"(down_\d|across_4|up_2)/norm", r"\1/1"),
    (r"(down_\d|across_4|up_2)/kernel", r"\1/0/kernel"),
    (r"refiner/down_2", "detail/0"),
    (r"refiner/down_4", "detail/1/0"),
    (r"refiner/across_4", "detail/1/1"),
    (r"refiner/down_8", "detail/2"),
    (r"refiner/up_8", "refine/0"),
    (r"refiner/up_4", "refine/1"),
    (r"refiner/up_2", "refine/2"),
    *_RESIDUAL,
)


def export_tensors(variables: Mapping[str, Any], table: names.Table) -> dict[str, np.ndarray]:
    """The inverse of `import_tensors`, from a tree of variables. Dense layers come out 2-D."""
    tensors = {}
    for path, value in flatten_dict(variables, sep="/").items():
        targets = names.source_names(path.partition("/")[2], table)
        for name, part in zip(targets, np.split(np.asarray(value), len(targets), -1), strict=True):
            if path.endswith("/kernel"):
                part = part.transpose(3, 2, 0, 1) if part.ndim == 4 else part.T
            elif path.endswith("/position"):
                part = np.pad(part.reshape(1, -1, part.shape[-1]), ((0, 0), (1, 0), (0, 0)))
            tensors[name] = np.ascontiguousarray(part)
    return tensors
