"""The exports' status, and the Export page's buttons."""

import asyncio
from collections.abc import Callable

from starlette.requests import Request
from starlette.routing import Route
from typing_extensions import TypedDict

from bridgelog.api.access import require_owner
from bridgelog.api.models import (
    Empty,
)
from bridgelog.api.responses import JsonRoute
from bridgelog.api.services import Services
from bridgelog.core.errors import NotFoundError
from bridgelog.telemetry.export.registry import Export, ExportRegistry
from bridgelog.telemetry.export.reports import ExportJson, reports


class ExportList(TypedDict):
    exports: list[ExportJson]


def routes(services: Services) -> list[Route]:
    registry = ExportRegistry(services.home)

    async def exports(request: Request) -> ExportList:
        require_owner(request)
        return {"exports": await asyncio.to_thread(reports, services.home)}

    def apply(change: Callable[[Export], object], name: str) -> None:
        if (export := registry.find(name)) is None:
            raise NotFoundError(f"There is no export {name!r}.")
        with registry.lock(export.name):
            change(export)

    async def send_again(change: Callable[[Export], object], request: Request) -> Empty:
        require_owner(request)
        await asyncio.to_thread(apply, change, request.path_params["name"])
        services.export_timer.send_now()
        services.journal.state_changed()
        return {}

    async def retry(request: Request) -> Empty:
        return await send_again(registry.retry, request)

    async def resend(request: Request) -> Empty:
        return await send_again(registry.resend, request)

    return [
        JsonRoute("GET", "/api/exports", exports),
        JsonRoute("POST", "/api/exports/{name}/retry", retry),
        JsonRoute("POST", "/api/exports/{name}/resend", resend),
    ]
