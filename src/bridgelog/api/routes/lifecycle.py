"""The daemon's status, and stopping it."""

import os

from pydantic import BaseModel
from starlette.requests import Request
from starlette.routing import Route

from bridgelog import __version__
from bridgelog.api.access import person_of
from bridgelog.api.models import DaemonInfo, DaemonStatus
from bridgelog.api.responses import JsonRoute, body
from bridgelog.api.routes.controls import controls_in_force
from bridgelog.api.services import Services
from bridgelog.core.errors import BridgelogError


class _Stop(BaseModel):
    force: bool = False


def status_of(services: Services) -> DaemonInfo:
    status: DaemonInfo = {"running": True, "pid": os.getpid(), "url": services.url, "version": __version__}
    if services.public_url:
        status["public_url"] = services.public_url
    return status


def routes(services: Services) -> list[Route]:
    async def status(request: Request) -> DaemonStatus:
        # Retries rows that could not be written, so that a disk which has room again is not reported as full.
        services.records.log.flush()
        person = person_of(request)
        held = sum(person.sees(call.session) for call in services.approvals)
        pauses = controls_in_force(services, person)["pauses"]
        return {**status_of(services), "held": held, "pauses": pauses, "problems": services.problems()}

    return [JsonRoute("GET", "/api/status", status)]


def control_routes(services: Services) -> list[Route]:
    async def stop(request: Request) -> DaemonInfo:
        force = (await body(request, _Stop)).force
        writes = [operation.call for operation in services.pipeline.operations if operation.is_writing]
        if writes and not force:
            running = ", ".join(f"{call.id} on {call.connection}" for call in writes)
            raise BridgelogError(
                f"A write is running ({running}). Wait for it, or use --force, which does not wait for its outcome."
            )
        services.stop_requested.set()
        return status_of(services)

    return [JsonRoute("POST", "/api/stop", stop)]
