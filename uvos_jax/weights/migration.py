"""Releases up to 0.4 stored the class token of a `PatchEmbedding` under the name `summary`."""

from collections.abc import Iterable, Mapping
from typing import Any

from flax.traverse_util import flatten_dict

_FORMER, _PRESENT = "summary", "class_token"


def with_present_names(tree: Any) -> Any:
    """For any nested dictionaries that hold parameters, or an optimizer's moments of them."""
    return _renamed(tree, _FORMER, _PRESENT)


def named_like(stored: Mapping[str, Any], tree: Any) -> Any:
    """`tree`, under the names that the release which wrote `stored` used."""
    is_present = flatten_dict(stored).keys() == flatten_dict(with_present_names(stored)).keys()
    return tree if is_present else _renamed(tree, _PRESENT, _FORMER)


def in_fingerprint_order(paths: Iterable[str]) -> list[str]:
    """Sorted by their former names, so that stored fingerprints hold."""
    return sorted(paths, key=lambda path: path.replace(f"/{_PRESENT}", f"/{_FORMER}"))


def _renamed(tree: Any, old: str, new: str) -> Any:
    if not isinstance(tree, Mapping):
        return tree
    is_embedding = tree.keys() == {"position", "project", old}
    return {new if is_embedding and k == old else k: _renamed(v, old, new) for k, v in tree.items()}
