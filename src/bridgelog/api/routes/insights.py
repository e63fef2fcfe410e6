"""Findings, live notices, marks and comparisons. A member has only their own."""

import asyncio

import msgspec
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridgelog.api.access import person_of
from bridgelog.api.responses import body, respond
from bridgelog.api.routes.telemetry import scope_of
from bridgelog.api.services import Services
from bridgelog.telemetry.ingest.notices import Notices
from bridgelog.telemetry.insights import findings, marks
from bridgelog.telemetry.insights.compare import compare


class _NewMark(BaseModel):
    text: str


def routes(services: Services) -> list[Route]:
    ask, notices = services.ledger.ask, Notices(services.ledger)

    async def found(request: Request) -> Response:
        return respond(await ask(findings, scope_of(request)))

    async def live(request: Request) -> Response:
        return respond({"notices": await notices.current(scope_of(request).person)})

    async def all_marks(request: Request) -> Response:
        return respond({"marks": msgspec.to_builtins(await ask(marks.marks, scope_of(request)))})

    async def add_mark(request: Request) -> Response:
        text = (await body(request, _NewMark)).text
        mask = services.pipeline.current_masker().mask
        mark = await asyncio.to_thread(marks.add, services.home, text, mask, person_of(request).id)
        services.ledger.changed()
        return respond(msgspec.to_builtins(mark))

    async def comparison(request: Request) -> Response:
        return respond(await ask(compare, request.query_params.get("mark", ""), scope_of(request)))

    return [
        Route("/api/telemetry/insights", found),
        Route("/api/telemetry/notices", live),
        Route("/api/telemetry/marks", all_marks),
        Route("/api/telemetry/marks", add_mark, methods=["POST"]),
        Route("/api/telemetry/compare", comparison),
    ]
