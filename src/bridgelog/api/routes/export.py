"""The exports' status, and the Export page's buttons."""

import asyncio
from collections.abc import Callable
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridgelog.api.access import require_owner
from bridgelog.api.responses import respond
from bridgelog.api.services import Services
from bridgelog.core.errors import NotFoundError
from bridgelog.telemetry.export.registry import Export, Registry
from bridgelog.telemetry.export.reports import reports


def routes(services: Services) -> list[Route]:
    registry = Registry(services.home)

    async def exports(request: Request) -> Response:
        require_owner(request)
        return respond({"exports": await asyncio.to_thread(reports, services.home)})

    def apply(change: Callable[[Export], object], name: str) -> None:
        if (export := registry.find(name)) is None:
            raise NotFoundError(f"There is no export {name!r}.")
        with registry.holding(export.name):
            change(export)

    async def send_again(change: Callable[[Export], object], request: Request) -> Response:
        require_owner(request)
        await asyncio.to_thread(apply, change, request.path_params["name"])
        services.export_timer.send_now()
        services.journal.state_changed()
        return respond({})

    return [
        Route("/api/exports", exports),
        Route("/api/exports/{name}/retry", partial(send_again, registry.retry), methods=["POST"]),
        Route("/api/exports/{name}/resend", partial(send_again, registry.resend), methods=["POST"]),
    ]
