"""The messages on one channel: the journal's events, and the replies to the phone's requests."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from starlette.types import ASGIApp

from bridgelog.api.models import PhoneReply, StateJson, Welcome
from bridgelog.api.phone.channel import Channel, Closed
from bridgelog.api.phone.devices import Devices
from bridgelog.api.phone.masked import masked_card, masked_state
from bridgelog.api.phone.pairing import Pairing
from bridgelog.api.phone.tunnel import PhoneRequest, forward
from bridgelog.core.calls import Person
from bridgelog.core.errors import BridgelogError
from bridgelog.gateway.approvals import Approvals
from bridgelog.masking.masker import Masker
from bridgelog.records.journal import Journal

_MOST_REQUESTS = 32

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PhoneServices:
    """The parts of the daemon that phone sessions use."""

    devices: Devices
    pairing: Pairing
    journal: Journal
    approvals: Approvals
    api: ASGIApp
    state: Callable[[Person], StateJson]
    masker: Callable[[], Masker]


class PhoneSession:
    def __init__(self, services: PhoneServices, channel: Channel, *, is_https: bool) -> None:
        self.channel = channel
        # A handshake's first message can be replayed, so nothing is sent until a frame proves the keys.
        self.is_authenticated = False
        self._services = services
        self._is_https = is_https
        self._tasks: set[asyncio.Task[None]] = set()

    def receive(self, frame: bytes) -> None:
        """Handles a frame: the first starts the journal, and the rest are requests. On an error, close the channel."""
        message = self.channel.read(frame)
        if not self.is_authenticated:
            self.is_authenticated = True
            self._spawn(self._stream_journal())
        elif len(self._tasks) > _MOST_REQUESTS:
            raise Closed
        else:
            self._spawn(self._answer(PhoneRequest.model_validate_json(message)))

    async def wait_for_end(self) -> None:
        await self.channel.closed.wait()
        for task in self._tasks:
            task.cancel()

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("A phone's channel had an internal error", exc_info=error)
            self.channel.close()

    async def _stream_journal(self) -> None:
        services, channel = self._services, self.channel
        if offer := services.pairing.scanned_by(channel.device_id):
            await channel.send({"name": "unconfirmed", "data": {}})
            await offer.ended.wait()
        if device := services.devices.find(channel.device_id):
            person = device.person
            welcome: Welcome = {"device": device.name, "control": device.control and self._is_https}
            await channel.send({"name": "welcome", "data": welcome})
            with services.journal.watch(person) as viewer:
                async for name, data in viewer.events(
                    lambda: masked_state(services.state(person), services.masker())
                ):
                    await channel.send({"name": name, "data": data})
        channel.close()

    async def _answer(self, request: PhoneRequest) -> None:
        try:
            status, body = await self._reply_to(request)
        except BridgelogError as error:
            status, body = 409, {"error": str(error)}
        reply: PhoneReply = {"id": request.id, "status": status, "body": body}
        await self.channel.send({"name": "reply", "data": reply})

    async def _reply_to(self, request: PhoneRequest) -> tuple[int, Any]:
        services = self._services
        device = services.devices.find(self.channel.device_id)
        if device is None:
            raise BridgelogError("This phone is not paired.")
        if request.method == "GET" and request.path.startswith("approvals/"):
            held = await services.approvals.with_card(device.person, request.path.removeprefix("approvals/"))
            return 200, await asyncio.to_thread(masked_card, held)
        return await forward(services.api, request, device, control=device.control and self._is_https)
