"""`/metrics`, for Prometheus."""

import asyncio

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from bridgelog.api.services import Services
from bridgelog.core.errors import BridgelogError
from bridgelog.host.connection_limits import mark_authenticated
from bridgelog.identity.tokens import bearer_token
from bridgelog.telemetry.export.counters import exposition
from bridgelog.telemetry.export.credentials import is_metrics_token


def routes(services: Services) -> list[Route]:
    counting = asyncio.Lock()
    # While the ledger is unchanged a scrape gets the last answer, and so keeps no worker alive.
    counted_changes, text = -1, ""

    async def metrics(request: Request) -> Response:
        nonlocal counted_changes, text
        token = bearer_token(request.headers.get("authorization", ""))
        if token is None or not is_metrics_token(services.home, token):
            advice = "Send the bearer token that `bridgelog export metrics-token` prints.\n"
            return PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})
        mark_authenticated(request)
        await services.ledger.flush()
        async with counting:
            if (changes := services.ledger.changes) != counted_changes:
                try:
                    text, is_whole = await services.ledger.ask(exposition, services.home)
                except BridgelogError as error:
                    return PlainTextResponse(f"{error}\n", 503)
                counted_changes = changes if is_whole else -1
        return Response(text, media_type="text/plain; version=0.0.4")

    return [Route("/metrics", metrics)]
