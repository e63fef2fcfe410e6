"""The daemon's status, and stopping it."""

import os
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridgelog import __version__
from bridgelog.daemon.access import person_of
from bridgelog.daemon.parts import Parts
from bridgelog.daemon.routes.controls import controls_in_force
from bridgelog.daemon.routes.json import body, respond
from bridgelog.errors import BridgelogError


class _Stop(BaseModel):
    force: bool = False


def status_of(parts: Parts) -> dict[str, Any]:
    status = {"running": True, "pid": os.getpid(), "url": parts.url, "version": __version__}
    return status | ({"public_url": parts.public_url} if parts.public_url else {})


def routes(parts: Parts) -> list[Route]:
    async def status(request: Request) -> Response:
        # The commands that read the log ask for the status first, and there may be room for its rows by now.
        parts.records.log.flush()
        person = person_of(request)
        held = sum(person.sees(each.request.call.session) for each in parts.holds)
        pauses = controls_in_force(parts, person)["pauses"]
        return respond(status_of(parts) | {"held": held, "pauses": pauses, "problems": parts.problems()})

    return [Route("/api/status", status)]


def control_routes(parts: Parts) -> list[Route]:
    async def stop(request: Request) -> Response:
        force = (await body(request, _Stop)).force
        writes = [operation.call for operation in parts.pipeline.operations if operation.is_writing]
        if writes and not force:
            running = ", ".join(f"{call.id} on {call.connection}" for call in writes)
            raise BridgelogError(
                f"A write is running ({running}). Wait for it, or use --force, which does not wait for its outcome."
            )
        parts.stop_requested.set()
        return respond(status_of(parts))

    return [Route("/api/stop", stop, methods=["POST"])]
