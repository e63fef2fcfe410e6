"""What is said inside one channel: the journal, and the answers to the phone's requests."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from starlette.types import ASGIApp

from bridgelog.api.phone.channel import Channel, Closed
from bridgelog.api.phone.devices import Devices
from bridgelog.api.phone.masked import masked_card, masked_state
from bridgelog.api.phone.pairing import Pairing
from bridgelog.api.phone.tunnel import Ask, pass_on
from bridgelog.core.calls import Person
from bridgelog.core.errors import BridgelogError
from bridgelog.gateway.approvals import Approvals
from bridgelog.masking.masker import Masker
from bridgelog.records.journal import Journal

_MOST_REQUESTS = 32

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Host:
    """What the daemon lends to phones."""

    devices: Devices
    pairing: Pairing
    journal: Journal
    holds: Approvals
    api: ASGIApp
    state: Callable[[Person], dict[str, Any]]
    masker: Callable[[], Masker]


class PhoneSession:
    def __init__(self, host: Host, channel: Channel, *, is_https: bool) -> None:
        self.channel = channel
        # A handshake's first message can be replayed, so nothing is sent until a frame proves the keys.
        self.is_proven = False
        self._host = host
        self._is_https = is_https
        self._tasks: set[asyncio.Task[None]] = set()

    def receive(self, frame: bytes) -> None:
        """The first frame only asks for the journal. Whatever this raises, the channel must be closed."""
        message = self.channel.read(frame)
        if not self.is_proven:
            self.is_proven = True
            self._spawn(self._follow())
        elif len(self._tasks) > _MOST_REQUESTS:
            raise Closed
        else:
            self._spawn(self._answer(Ask.model_validate_json(message)))

    async def wait_for_end(self) -> None:
        await self.channel.closed.wait()
        for task in self._tasks:
            task.cancel()

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("A phone's channel had an internal error", exc_info=error)
            self.channel.close()

    async def _follow(self) -> None:
        host, channel = self._host, self.channel
        if offer := host.pairing.scanned_by(channel.device_id):
            await channel.send({"name": "unconfirmed", "data": {}})
            await offer.ended.wait()
        if device := host.devices.find(channel.device_id):
            person = device.person
            welcome = {"device": device.name, "control": device.control and self._is_https}
            await channel.send({"name": "welcome", "data": welcome})
            with host.journal.watch(person) as viewer:
                async for name, data in viewer.events(
                    lambda: masked_state(host.state(person), host.masker())
                ):
                    await channel.send({"name": name, "data": data})
        channel.close()

    async def _answer(self, ask: Ask) -> None:
        try:
            status, body = await self._reply_to(ask)
        except BridgelogError as error:
            status, body = 409, {"error": str(error)}
        await self.channel.send({"name": "reply", "data": {"id": ask.id, "status": status, "body": body}})

    async def _reply_to(self, ask: Ask) -> tuple[int, Any]:
        host = self._host
        device = host.devices.find(self.channel.device_id)
        if device is None:
            raise BridgelogError("This phone is not paired.")
        if ask.method == "GET" and ask.path.startswith("approvals/"):
            held = await host.holds.with_card(device.person, ask.path.removeprefix("approvals/"))
            return 200, await asyncio.to_thread(masked_card, held)
        return await pass_on(host.api, ask, device, control=device.control and self._is_https)
