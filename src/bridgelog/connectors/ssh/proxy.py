"""Runs a ProxyCommand. asyncssh's own support takes no environment, and mixes stderr into the protocol."""

import os
import signal
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

_KEPT_LINES = 8
_LINE_BYTES = 1000
_LAST_OUTPUT_SECONDS = 1


class Proxy:
    """`socket` leads to the command's stdin and stdout."""

    def __init__(self, command: str, variables: Mapping[str, str]) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            # The shell outlives the command, so the link ends only once its last complaint is written.
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", f"{command}\nexit"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                env=variables,
                cwd="/",
                start_new_session=True,
            )
        self._lines: deque[bytes] = deque(maxlen=_KEPT_LINES)
        self._reader = threading.Thread(target=self._read_stderr, name="ssh-proxy", daemon=True)
        self._reader.start()

    def close(self) -> None:
        # The shell may have ended before its children. Until it is reaped, its id can be no other group's.
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGTERM)

    def stderr(self) -> str:
        """The last lines that it wrote. It blocks until the command has ended, for a moment at most."""
        self._reader.join(_LAST_OUTPUT_SECONDS)
        return b"".join(self._lines.copy()).decode(errors="replace").strip()

    def _read_stderr(self) -> None:
        with self._process as process:
            assert process.stderr
            while line := process.stderr.readline(_LINE_BYTES):
                self._lines.append(line)
