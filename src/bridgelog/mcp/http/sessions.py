"""When an HTTP agent counts as connected. It has no link whose end would say that it has gone."""

import asyncio
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bridgelog.core.calls import Session
from bridgelog.gateway.services import GatewayServices
from bridgelog.identity.agents import Agent

_QUIET_SECONDS = 10 * 60
# A client that keeps an event stream open opens it again within this time, if it is alive.
_RECONNECT_SECONDS = 15


@dataclass(slots=True, eq=False)
class HttpSession:
    id: str
    agent: Agent
    folder: str | None
    # Opened by its first request for tools.
    session: Session | None = None
    requests: int = 0
    lost_stream: bool = False
    departure: asyncio.TimerHandle | None = None


class HttpSessions:
    """One for each MCP session. The stateless protocol has none, so there a token's requests share a visit."""

    def __init__(self, services: GatewayServices) -> None:
        self._services = services
        self._visits: dict[str, HttpSession] = {}

    @contextmanager
    def attend(self, agent: Agent, mcp_session: str) -> Iterator[HttpSession]:
        """Keeps the visit going for the length of one request."""
        visit_id = hashlib.sha256(f"{agent.id} {mcp_session}".encode()).hexdigest()[:16]
        folder = self.folder_of(agent)
        visit = self._visits.setdefault(visit_id, HttpSession(visit_id, agent, folder))
        if visit.folder != folder:
            self.close_session(visit)
            visit.folder = folder
        if visit.departure:
            visit.departure.cancel()
        visit.requests += 1
        visit.lost_stream = False
        try:
            yield visit
        finally:
            visit.requests -= 1
            if not visit.requests:
                self._await_departure(visit)

    def folder_of(self, agent: Agent) -> str | None:
        config = self._services.catalog.config()
        profile = config.all_profiles.get(agent.profile or config.default_profile)
        return profile.project if profile else None

    def session_of(self, visit: HttpSession) -> Session:
        visit.session = visit.session or self._services.sessions.open_remote(
            visit.id, visit.agent, visit.folder
        )
        return visit.session

    def close_session(self, visit: HttpSession) -> None:
        if visit.session:
            self._services.pipeline.lose_session(visit.session)
            self._services.sessions.close(visit.session)
            visit.session = None

    def see_off_revoked(self) -> None:
        for visit in self._visits.values():
            if visit.session and self._services.authority.is_revoked(visit.session):
                self.close_session(visit)

    def _await_departure(self, visit: HttpSession) -> None:
        if visit.session is None:
            del self._visits[visit.id]
            return
        seconds = _RECONNECT_SECONDS if visit.lost_stream else _QUIET_SECONDS
        visit.departure = asyncio.get_running_loop().call_later(seconds, self._depart, visit)

    def _depart(self, visit: HttpSession) -> None:
        # Silence alone withdraws nothing: the agent may come back for a call that is held or running.
        if visit.lost_stream or not (
            visit.session and self._services.pipeline.operations.of_session(visit.session)
        ):
            self.close_session(visit)
        self._await_departure(visit)
