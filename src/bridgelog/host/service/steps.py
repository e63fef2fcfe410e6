"""The changes that an installation is made of. Each can be shown before it is made."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bridgelog.core.errors import BridgelogError
from bridgelog.host.files import write_atomically

_COMMAND_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Write:
    path: Path
    text: str
    mode: int = 0o644

    def __str__(self) -> str:
        return f"write {self.path}"

    @property
    def is_needed(self) -> bool:
        return not self.path.exists() or self.path.read_bytes() != self.text.encode()

    def take(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, self.text.encode())
        self.path.chmod(self.mode)


@dataclass(frozen=True, slots=True)
class Run:
    argv: list[str]
    may_fail: bool = False

    def __str__(self) -> str:
        return shlex.join(self.argv)

    def take(self) -> None:
        try:
            done = subprocess.run(
                self.argv,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_COMMAND_SECONDS,
                cwd="/",
            )
        except subprocess.TimeoutExpired:
            raise BridgelogError(f"`{self}` did not end in {_COMMAND_SECONDS} s.") from None
        if done.returncode and not self.may_fail:
            raise BridgelogError(f"`{self}` failed: {done.stderr.strip() or f'exit code {done.returncode}.'}")


Step = Write | Run
