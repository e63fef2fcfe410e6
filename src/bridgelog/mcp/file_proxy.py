"""The daemon's end of the file proxy, through which a relay gives access to its agent's files.

The relay opens each file with its own user's rights and hands over the descriptor, so no content passes through it.
"""

import json
import os
import socket
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from bridgelog.core.calls import CallFailure, Cause
from bridgelog.host.file_operations import OPENING

_ANSWER_SECONDS = 20
_ATTACH_SECONDS = 2
# The listing of a folder with as many entries as a transfer may have.
_ANSWER_BYTES = 160 * 1024 * 1024

_T = TypeVar("_T")


class RelayFileProxy:
    def __init__(self) -> None:
        self._link: socket.socket | None = None
        self._attached = threading.Event()
        self._closed = False
        self._request_lock = threading.Lock()
        # A thread of its own, so that an agent suspended with Ctrl-Z holds up nobody else.
        self._thread = ThreadPoolExecutor(1, "file-proxy")

    def attach(self, link: socket.socket) -> None:
        if self._link:
            link.close()
            return
        link.settimeout(_ANSWER_SECONDS)
        self._link = link
        self._attached.set()

    def close(self) -> None:
        """Closes the link, so that later work fails at once. The thread ends with the last call that holds this."""
        self._closed = True
        self._drop()

    def submit(self, work: Callable[[], _T]) -> Future[_T]:
        return self._thread.submit(work)

    def perform(self, operation: str, arguments: Sequence[object]) -> Any:
        if not self._closed:
            self._attached.wait(_ATTACH_SECONDS)
        descriptors: list[int] = []
        try:
            with self._request_lock:
                answer = self._request(json.dumps([operation, *arguments]).encode(), descriptors)
            if number := answer.get("errno"):
                raise OSError(number, os.strerror(number))
            return descriptors.pop() if operation in OPENING else answer["value"]
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _request(self, question: bytes, descriptors: list[int]) -> dict[str, Any]:
        if link := self._link:
            with suppress(OSError, ValueError):
                link.sendall(question + b"\n")
                answer = bytearray()
                while len(answer) < _ANSWER_BYTES and len(descriptors) <= 1:
                    data, received, _, _ = socket.recv_fds(link, 1 << 16, 1)
                    descriptors += received
                    answer += data
                    if not data or data.endswith(b"\n"):
                        return dict(json.loads(answer))
            # A late answer must not be taken for the next question's. A relay that wakes up attaches again.
            self._attached.clear()
            self._drop()
        raise CallFailure(
            Cause.LINK_LOST,
            "Your `bridgelog mcp` process, which opens local files for Bridgelog, stopped answering.",
        )

    def _drop(self) -> None:
        link, self._link = self._link, None
        if link:
            # Closing alone would not wake a thread that waits on it.
            with link, suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
