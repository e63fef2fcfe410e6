"""Opens channels on shared logins, and tries again where that is safe."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import TypeVar

import asyncssh

from bridgelog.connectors.contract import Target
from bridgelog.connectors.ssh.login import Route, find_route
from bridgelog.connectors.ssh.login_group import Login, LoginGroup
from bridgelog.core.calls import CallFailure, Cause
from bridgelog.host.home import Home

# How long a channel may take to open: for a stop, on a login in use, and on one whose shell has yet to start.
_URGENT_SECONDS, _WARM_SECONDS, _COLD_SECONDS = 3, 6, 25
_MOST_ROUTES = 1000

T = TypeVar("T")


# Opens one channel. Until it calls its second argument, it has done nothing that may not be done again.
Opener = Callable[[Login, Callable[[], None]], Awaitable[T]]


class Pool:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._groups: dict[Hashable, LoginGroup] = {}
        self._routes: dict[Hashable, asyncio.Task[Route]] = {}

    @asynccontextmanager
    async def channel(
        self, target: Target, opener: Opener[T], *, beside: Login | None = None, tunnel: bool = False
    ) -> AsyncIterator[T]:
        """What `opener` returns, on a login with room for it. The caller closes its channel before leaving.

        A channel `beside` a login is for a stop. It goes ahead of the others, and to that login's server,
        wherever the ssh config points by now.
        """
        key = target.route
        urgent = beside is not None
        route = beside.route if beside else await self._route(key, target)
        refused_by: Login | None = None
        losses = 0
        while True:
            group = self._group((key, route.settings), route)
            login = await group.acquire(urgent)
            try:
                attempt = _Attempt(login, urgent)
                try:
                    opened = await attempt.make(opener)
                except asyncio.CancelledError:
                    # The server may still open the channel, and nobody would close it.
                    login.retired |= not attempt.committed
                    raise
                except (asyncssh.Error, OSError) as error:
                    if attempt.committed:
                        raise
                    if isinstance(error, asyncssh.ChannelOpenError) and not login.connection.is_closed():
                        # One refusal proves little: the server frees a closed channel a moment late.
                        if refused_by is login:
                            _make_room(group, login, target, error)
                        refused_by = login
                    else:
                        losses += 1
                        _drop_link(group, login, target, error, losses)
                    continue
                login.served = True
                with group.as_tunnel(login) if tunnel else nullcontext():
                    yield opened
                return
            finally:
                group.release(login)

    async def close(self) -> None:
        groups, self._groups = self._groups.values(), {}
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(group.close() for group in groups)), 1)

    async def _route(self, key: Hashable, target: Target) -> Route:
        """The last one found, unless the ssh config may have changed. Calls that come together share a search."""
        search = self._routes.get(key)
        if not search or (search.done() and (search.exception() or not search.result().is_current())):
            search = self._routes[key] = asyncio.create_task(find_route(target, self._home))
            if len(self._routes) > _MOST_ROUTES:
                del self._routes[next(iter(self._routes))]
        return await asyncio.shield(search)

    def _group(self, key: Hashable, route: Route) -> LoginGroup:
        if key not in self._groups:
            self._groups = {other: group for other, group in self._groups.items() if not group.spent}
            self._groups[key] = LoginGroup(route, self._home)
        return self._groups[key]


class _Attempt:
    def __init__(self, login: Login, urgent: bool) -> None:
        self._login = login
        seconds = _COLD_SECONDS if not login.served else _URGENT_SECONDS if urgent else _WARM_SECONDS
        self._deadline = asyncio.timeout(seconds)
        self.committed = False

    async def make(self, opener: Opener[T]) -> T:
        async with self._deadline:
            return await opener(self._login, self._commit)

    def _commit(self) -> None:
        self.committed = True
        self._deadline.reschedule(None)


def _make_room(group: LoginGroup, login: Login, target: Target, error: asyncssh.ChannelOpenError) -> None:
    if login.busy > 1:
        group.limit_to(login.busy - 1)
        return
    # Processes that outlived their calls can hold all the sessions of a login.
    login.retired = True
    if not login.served:
        raise CallFailure(
            Cause.TARGET_ERROR,
            f"{target.name} accepts the login but refuses a session ({error.reason}). Nothing was run. "
            "The account may be limited to forwarding: tell the user.",
        )


def _drop_link(group: LoginGroup, login: Login, target: Target, error: Exception, losses: int) -> None:
    # What broke one link has likely broken the others. Calls that run on them are left to find out.
    group.retire_all()
    if losses > 1 or not login.served:
        raise CallFailure(
            Cause.UNREACHABLE,
            f"{target.name} did not open a session: {str(error) or 'it did not answer in time'}. "
            "Nothing was run. Try again, or ask the user to look into it.",
        )
