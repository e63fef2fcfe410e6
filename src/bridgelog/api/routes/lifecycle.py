"""The daemon's status, and stopping it."""

import os
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridgelog import __version__
from bridgelog.api.access import person_of
from bridgelog.api.responses import body, respond
from bridgelog.api.routes.controls import controls_in_force
from bridgelog.api.services import Services
from bridgelog.core.errors import BridgelogError


class _Stop(BaseModel):
    force: bool = False


def status_of(services: Services) -> dict[str, Any]:
    status = {"running": True, "pid": os.getpid(), "url": services.url, "version": __version__}
    return status | ({"public_url": services.public_url} if services.public_url else {})


def routes(services: Services) -> list[Route]:
    async def status(request: Request) -> Response:
        # The commands that read the log ask for the status first, and there may be room for its rows by now.
        services.records.log.flush()
        person = person_of(request)
        held = sum(person.sees(each.request.call.session) for each in services.approvals)
        pauses = controls_in_force(services, person)["pauses"]
        return respond(
            status_of(services) | {"held": held, "pauses": pauses, "problems": services.problems()}
        )

    return [Route("/api/status", status)]


def control_routes(services: Services) -> list[Route]:
    async def stop(request: Request) -> Response:
        force = (await body(request, _Stop)).force
        writes = [operation.call for operation in services.pipeline.operations if operation.is_writing]
        if writes and not force:
            running = ", ".join(f"{call.id} on {call.connection}" for call in writes)
            raise BridgelogError(
                f"A write is running ({running}). Wait for it, or use --force, which does not wait for its outcome."
            )
        services.stop_requested.set()
        return respond(status_of(services))

    return [Route("/api/stop", stop, methods=["POST"])]
