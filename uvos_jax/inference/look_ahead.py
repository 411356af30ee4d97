"""Looking into a stream without holding more of it than is looked at."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice


class LookAhead[Item](Iterator[Item]):
    """`itertools.tee` would do, but it frees its items only in blocks of dozens."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._unread = iter(items)
        self._read: deque[Item] = deque()

    def __next__(self) -> Item:
        return self._read.popleft() if self._read else next(self._unread)

    def peek(self, most: int) -> Iterator[Item]:
        """The coming items, each read only when it is asked for. Valid until the next `next`."""
        for index in range(most):
            if index == len(self._read):
                self._read.extend(islice(self._unread, 1))
            if index == len(self._read):
                return
            yield self._read[index]
