"""Which frame each training frame's flow points to."""

from collections.abc import Iterable, Iterator


def with_partners[Item](items: Iterable[Item]) -> Iterator[tuple[Item, Item]]:
    """Pair each item with the next, the last with the one before, and a lone one with itself."""
    ordered = list(items)
    return zip(ordered, ordered[1:] + (ordered[-2:-1] or ordered), strict=True)
