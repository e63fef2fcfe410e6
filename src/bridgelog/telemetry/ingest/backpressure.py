"""Bounds what waits for the worker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Full(Exception):
    pass


class Backpressure:
    def __init__(self, *, places: int, size: int) -> None:
        self._places = places
        self._size = size

    @contextmanager
    def place(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that claims bytes, which are free again at the end. Both raise `Full`."""
        claimed = 0

        def claim(size: int) -> None:
            nonlocal claimed
            if size > self._size:
                raise Full
            self._size -= size
            claimed += size

        if not self._places:
            raise Full
        self._places -= 1
        try:
            yield claim
        finally:
            self._places += 1
            self._size += claimed
