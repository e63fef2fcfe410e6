"""The logins of one connection, and the calls that wait for a channel on them."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import asyncssh

from bridgelog.connectors.ssh.login import KEEPALIVE_SECONDS, Route, follow
from bridgelog.connectors.ssh.script import Shell
from bridgelog.core.calls import CallFailure, Cause
from bridgelog.host.home import Home

_IDLE_SECONDS = 600
_MOST_LOGINS = 16
# One under OpenSSH's default MaxSessions, which leaves a channel for a stop.
_CHANNELS = 9


@dataclass(eq=False, slots=True)
class Login:
    connection: asyncssh.SSHClientConnection
    route: Route
    shell: Shell | None = None
    probing: asyncio.Lock = field(default_factory=asyncio.Lock)
    busy: int = 0
    # How many of the `busy` channels are tunnels, and so no sessions.
    tunnels: int = 0
    served: bool = False
    # It takes no more calls, and closes after its last.
    retired: bool = False
    idle_timer: asyncio.TimerHandle | None = None

    @property
    def takes_session(self) -> bool:
        """When a command exits, Dropbear 2022.82 to 2024.85 closes every session that has yet to start its own.

        Some builds hide their version, so all get one session a login.
        """
        is_dropbear = "dropbear" in self.connection.get_extra_info("server_version")
        return not is_dropbear or self.busy == self.tunnels


_Queue = deque[asyncio.Future[Login]]


class LoginGroup:
    def __init__(self, route: Route, home: Home) -> None:
        self._route = route
        self._home = home
        self._channels = _CHANNELS
        self._waiting: _Queue = deque()
        self._urgent: _Queue = deque()
        self._logins: list[Login] = []
        self._growing: asyncio.Task[None] | None = None

    @property
    def spent(self) -> bool:
        closed = all(login.connection.is_closed() for login in self._logins)
        return closed and self._growing is not None and self._growing.done()

    async def acquire(self, urgent: bool) -> Login:
        if login := self._take(urgent):
            return login
        turn: asyncio.Future[Login] = asyncio.get_running_loop().create_future()
        (self._urgent if urgent else self._waiting).append(turn)
        if not self._growing or self._growing.done():
            self._growing = asyncio.create_task(self._grow())
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and not turn.exception():
                self.release(turn.result())
            raise

    @contextmanager
    def as_tunnel(self, login: Login) -> Iterator[None]:
        """Counts an acquired channel as a tunnel."""
        login.tunnels += 1
        self._settle(login)
        try:
            yield
        finally:
            login.tunnels -= 1

    def release(self, login: Login) -> None:
        login.busy -= 1
        self._settle(login)

    def limit_to(self, channels: int) -> None:
        """Learns the server's MaxSessions, which is too low to keep a channel spare."""
        self._channels = min(self._channels, channels, _CHANNELS - 1)

    def retire_all(self) -> None:
        for login in self._usable():
            login.retired = True
        for login in self._logins:
            self._settle(login)

    async def close(self) -> None:
        if self._growing:
            self._growing.cancel()
        for login in self._logins:
            login.connection.close()
        await asyncio.gather(*(login.connection.wait_closed() for login in self._logins))

    def _usable(self) -> list[Login]:
        self._logins = [login for login in self._logins if not login.connection.is_closed()]
        return [login for login in self._logins if not login.retired]

    def _take(self, urgent: bool) -> Login | None:
        limit = self._channels + (urgent and self._channels == _CHANNELS)
        # A login beyond the most was made for urgent channels, and stays free for them.
        logins = self._usable()[: _MOST_LOGINS + urgent]
        login = next((login for login in logins if login.busy < limit and login.takes_session), None)
        if login:
            login.busy += 1
            if login.idle_timer:
                login.idle_timer.cancel()
                login.idle_timer = None
                login.connection.set_keepalive(KEEPALIVE_SECONDS)
        return login

    def _settle(self, login: Login) -> None:
        while (queue := self._next_queue()) and (free := self._take(queue is self._urgent)):
            queue.popleft().set_result(free)
        if login.busy:
            return
        if login.idle_timer:
            login.idle_timer.cancel()
        if login.retired or login.connection.is_closed():
            login.connection.close()
        else:
            # If the link dies meanwhile, the next call finds that out before it sends its command.
            login.connection.set_keepalive(0)
            login.idle_timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._expire, login)

    def _expire(self, login: Login) -> None:
        login.retired = True
        self._settle(login)

    def _next_queue(self) -> _Queue:
        """Empty if nobody waits."""
        for queue in (self._urgent, self._waiting):
            while queue and queue[0].done():
                queue.popleft()
        return self._urgent or self._waiting

    async def _grow(self) -> None:
        """Adds logins one at a time, each after a longer pause, in which short calls free their channels."""
        refused = False
        while self._next_queue():
            if count := len(self._usable()):
                await asyncio.sleep(min(1, 0.05 * 2**count))
                if not self._next_queue():
                    return
                if self._usable() and (refused or count >= _MOST_LOGINS + bool(self._urgent)):
                    continue
            try:
                login = Login(await follow(self._route, self._home), self._route)
            except Exception as failure:
                refused = isinstance(failure, CallFailure) and failure.cause is not Cause.UNREACHABLE
                while not self._usable() and (queue := self._next_queue()):
                    queue.popleft().set_exception(failure)
            else:
                self._logins.append(login)
                self._settle(login)
