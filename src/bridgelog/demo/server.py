"""An SSH server on loopback that runs a fixed list of commands for real, and refuses everything else.

It has no shell, SFTP or forwarding. A line is run only if it, and its stdin, are byte for byte what the SSH
connector sends for a listed command. So it runs none of the connector's scripts that edit or capture files.
"""

import asyncio
import hmac
import os
import re
import signal
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import asyncssh

from bridgelog.connectors.ssh.file_check import FileCheck
from bridgelog.connectors.ssh.script import (
    CommandSpec,
    Dialect,
    compose,
    compose_write,
    inspect_request,
    stop_request,
)
from bridgelog.guards.shell.classifier import ShellClassifier

REFUSED = 126

# The only parts of a line that differ from one call to the next.
_TAG = re.compile(r"bridgelog-[0-9a-f]{16}")
_SYSTEM_PATH = "/usr/bin:/bin"

Session = asyncssh.SSHServerProcess[bytes]


class ScriptServer:
    def __init__(
        self,
        home: Path,
        *,
        user: str,
        password: str,
        allowed: Iterable[Mapping[str, Any]],
        variables: Mapping[str, str],
    ) -> None:
        """`allowed` holds arguments of `ssh_exec`."""
        self.home = home
        self.user = user
        self.password = password
        self.key = asyncssh.generate_private_key("ssh-ed25519")
        self._allowed = [
            CommandSpec(call["command"], "utf-8", call.get("cwd"), call.get("stdin", "")) for call in allowed
        ]
        self._reads = [compose(_with_file_check(request), Dialect.POSIX) for request in self._allowed]
        path = os.pathsep.join([_SYSTEM_PATH, os.environ.get("PATH", os.defpath)])
        self._variables = {"HOME": str(home), "PATH": path, "LC_ALL": "C", **variables}
        self._running: dict[asyncio.subprocess.Process, str] = {}

    async def listen(self) -> int:
        """Returns the port."""
        self.home.mkdir()
        self._listener = await asyncssh.listen(
            "127.0.0.1",
            0,
            config=None,
            server_factory=lambda: _Login(self.user, self.password),
            server_host_keys=[self.key],
            process_factory=self._serve,
            encoding=None,
            allow_pty=False,
            agent_forwarding=False,
            gss_host=None,
        )
        return self._listener.get_port()

    async def close(self) -> None:
        self._listener.close()
        await _end(list(self._running))

    async def _serve(self, session: Session) -> None:
        with suppress(asyncssh.Error, asyncssh.SignalReceived, asyncssh.BreakReceived, ConnectionError):
            session.exit(await self._answer(session))

    async def _answer(self, session: Session) -> int:
        line = session.command or ""
        tag = found[0] if (found := _TAG.search(line)) else ""
        if line == Dialect.POSIX.value:
            return await self._run(session, line, b"", tag)
        # The connector's stop script searches the process table. Here the process group is known.
        if victims := [each for each, its in self._running.items() if line == _stop_line(its, each.pid, tag)]:
            await _end(victims)
            return 0
        for each, its in list(self._running.items()):
            if line == _line(CommandSpec(inspect_request("stop", its)[0], "utf-8"), tag):
                await _end([each])
                session.stdout.write(f"{its}:gone\n".encode())
                return 0
        writes = {
            script.stdin.partition(b"\n")[2]: request
            for request in self._allowed
            if (script := compose_write(request, Dialect.POSIX, tag, 1)).line.decode() == line
        }
        if (
            writes
            and await session.stdin.readline()
            and (write := writes.get(await session.stdin.readline()))
        ):
            return await self._run(session, _line(write, tag), write.stdin.encode(), tag)
        inputs = [
            _untagged(read.stdin) for read in self._reads if _untagged(read.line) == _untagged(line.encode())
        ]
        if inputs and _untagged(stdin := await _read_at_most(session, max(map(len, inputs)) + 1)) in inputs:
            return await self._run(session, line, stdin, tag)
        session.stderr.write(b"This is the demo's server. It runs the commands of the demo's script only.\n")
        return REFUSED

    async def _run(self, session: Session, line: str, stdin: bytes, tag: str) -> int:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_shell(
            line,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=self.home,
            env=self._variables,
            start_new_session=True,
        )
        assert process.stdin
        assert process.stdout
        assert process.stderr
        self._running[process] = tag
        try:
            process.stdin.write(stdin)
            process.stdin.close()
            await asyncio.gather(_copy(process.stdout, session.stdout), _copy(process.stderr, session.stderr))
            code = await process.wait()
            return code if code >= 0 else 128 - code
        finally:
            await _end([process])
            del self._running[process]


class _Login(asyncssh.SSHServer):
    def __init__(self, user: str, password: str) -> None:
        self._user = user
        self._password = password

    def password_auth_supported(self) -> bool:
        return True

    def validate_password(self, username: str, password: str) -> bool:
        return username == self._user and hmac.compare_digest(password.encode(), self._password.encode())


def _with_file_check(request: CommandSpec) -> CommandSpec:
    """A read as the connector sends it, behind its check for credential files."""
    actions = ShellClassifier().classify(request.command, stdin=request.stdin or None, cwd=request.cwd)
    check = FileCheck(actions, lambda *_: None, writes=False)
    return check.add_to(request) if check.selections else request


def _untagged(data: bytes) -> bytes:
    return re.sub(_TAG.pattern.encode(), b"bridgelog-" + b"0" * 16, data)


def _line(request: CommandSpec, tag: str) -> str:
    return compose(request, Dialect.POSIX, tag).line.decode()


def _stop_line(victim_tag: str, pid: int, tag: str) -> str:
    return _line(CommandSpec(stop_request(victim_tag, [pid])[0], "utf-8"), tag)


async def _read_at_most(session: Session, size: int) -> bytes:
    try:
        return await session.stdin.readexactly(size)
    except asyncio.IncompleteReadError as short:
        return short.partial


async def _copy(source: asyncio.StreamReader, sink: asyncssh.SSHWriter[bytes]) -> None:
    while data := await source.read(65536):
        sink.write(data)


async def _end(processes: list[asyncio.subprocess.Process]) -> None:
    for process in processes:
        if process.returncode is None:
            # macOS refuses a signal to a group that holds only zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    for process in processes:
        await process.wait()
