"""What the dashboards ask of the ledger. A member sees only their own agents' events."""

import math
from collections.abc import Callable
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridgelog.api.access import person_of
from bridgelog.api.responses import Paged, query, respond
from bridgelog.api.services import Services
from bridgelog.config.times import parse_since, parse_until
from bridgelog.core.errors import UsageError
from bridgelog.telemetry.queries.choices import choices
from bridgelog.telemetry.queries.events import events
from bridgelog.telemetry.queries.scope import FILTERS, Scope
from bridgelog.telemetry.queries.series import series
from bridgelog.telemetry.queries.sessions import sessions
from bridgelog.telemetry.queries.stats import stats
from bridgelog.telemetry.queries.waterfall import waterfall


def scope_of(request: Request) -> Scope:
    since, until = _moment(request, "since", parse_since), _moment(request, "until", parse_until)
    filters: dict[str, str | None] = {
        name: value for name, value in request.query_params.items() if value and name in FILTERS
    }
    return Scope(since, until, filters, _whose(request), request.query_params.get("zone") or None)


def _moment(request: Request, name: str, parse: Callable[[str | None], float | None]) -> float | None:
    """Seconds since 1970, or a time as `stats` takes it."""
    text = request.query_params.get(name, "")
    with suppress(ValueError):
        if math.isfinite(seconds := float(text)):
            return seconds
    try:
        return parse(text or None)
    except UsageError as error:
        raise UsageError(f"The filter `{name}` cannot be used: {error}") from None


def _whose(request: Request) -> int | None:
    person = person_of(request)
    return None if person.is_owner else person.id


def _page(request: Request) -> tuple[int, str | None]:
    asked = query(request, Paged)
    return asked.limit, asked.cursor


def routes(services: Services) -> list[Route]:
    ask = services.ledger.ask

    async def offer(request: Request) -> Response:
        return respond(await ask(choices, _whose(request)))

    async def totals(request: Request) -> Response:
        by = request.query_params.get("by", "").replace(",", " ").split()
        return respond(await ask(stats, scope_of(request), by, *_page(request)))

    async def over_time(request: Request) -> Response:
        return respond(await ask(series, scope_of(request)))

    async def behind(request: Request) -> Response:
        figure = request.query_params.get("figure") or "events"
        subagent = request.query_params.get("subagent") or None
        return respond(await ask(events, scope_of(request), figure, *_page(request), subagent))

    async def all_sessions(request: Request) -> Response:
        return respond(await ask(sessions, scope_of(request), *_page(request)))

    async def one_session(request: Request) -> Response:
        session, agent_tool = request.path_params["id"], request.query_params.get("agent_tool")
        return respond(await ask(waterfall, session, _whose(request), agent_tool, *_page(request)))

    return [
        Route("/api/telemetry/choices", offer),
        Route("/api/telemetry/stats", totals),
        Route("/api/telemetry/series", over_time),
        Route("/api/telemetry/events", behind),
        Route("/api/telemetry/sessions", all_sessions),
        Route("/api/telemetry/sessions/{id:path}", one_session),
    ]
