"""Limits how many requests, and how many bytes, may wait for the worker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Full(Exception):
    """A limit has been reached."""


class Backpressure:
    def __init__(self, *, requests: int, size: int) -> None:
        self._free_requests = requests
        self._free_bytes = size

    @contextmanager
    def admit(self) -> Iterator[Callable[[int], None]]:
        """Admits one request, and yields a function that reserves bytes until it ends. Both may raise `Full`."""
        reserved = 0

        def reserve(size: int) -> None:
            nonlocal reserved
            if size > self._free_bytes:
                raise Full
            self._free_bytes -= size
            reserved += size

        if not self._free_requests:
            raise Full
        self._free_requests -= 1
        try:
            yield reserve
        finally:
            self._free_requests += 1
            self._free_bytes += reserved
