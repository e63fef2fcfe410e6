"""Pairing, listing and revoking phones. The phone itself never reaches these routes."""

from typing import Any

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridgelog.api.access import person_of, require_owner
from bridgelog.api.phone.address import PhoneAddress
from bridgelog.api.phone.listener import PhoneListener
from bridgelog.api.responses import body, respond
from bridgelog.api.services import Services
from bridgelog.core.calls import Person
from bridgelog.core.errors import OwnerOnlyError


class _Where(BaseModel):
    listen: str | None = Field(None, max_length=300)
    url: str | None = Field(None, max_length=500)


class _Confirmation(BaseModel):
    code: str = Field(max_length=100)
    name: str | None = None
    control: bool = False


def routes(services: Services, door: PhoneListener) -> list[Route]:
    phones, pairing = services.phones, door.pairing

    async def overview(request: Request) -> Response:
        person, address = person_of(request), phones.address
        offer = pairing.of(person)
        devices = [
            device.as_json() | {"connected": door.channels.is_connected(device.id)}
            for device in phones.visible_to(person)
        ]
        return respond(
            {
                "on": door.address is not None,
                "listen": address and address.listen,
                "proxy_url": address and address.proxy_url,
                "pairing": offer and offer.as_json(),
                "devices": devices,
            }
        )

    async def open_for(person: Person, where: _Where) -> PhoneAddress:
        before = door.address
        wanted = PhoneAddress.chosen(where.listen, where.url, phones.address)
        if wanted != before and not person.is_owner:
            raise OwnerOnlyError(
                "Only the owner may open or move the phone's listener, with `bridgelog phone`."
            )
        address = await door.open(wanted)
        if address != before:
            services.note(person, "Phone listener opened")
        return address

    async def offer(request: Request) -> Response:
        person = person_of(request)
        address = await open_for(person, await body(request, _Where))
        page_url = address.page_url()
        made = pairing.offer(person, is_https=address.is_https)
        url = page_url + pairing.fragment(made)
        link: dict[str, Any] = {"url": url, "listen": address.listen, "qr": _picture(url)}
        return respond(link | made.as_json())

    async def confirm(request: Request) -> Response:
        person, asked = person_of(request), await body(request, _Confirmation)
        device = pairing.confirm(person, asked.code, asked.name, control=asked.control)
        services.note(
            person, f"Phone paired, {'with control' if device.control else 'view-only'}: {device.label}"
        )
        return respond(device.as_json())

    async def cancel(request: Request) -> Response:
        pairing.end(person_of(request))
        return respond({})

    async def revoke(request: Request) -> Response:
        device = phones.named(person_of(request), request.path_params["name"])
        phones.remove(device)
        services.note(person_of(request), f"Phone revoked: {device.label}")
        services.changed()
        return respond(device.as_json() | {"saved": not services.directory.saver.problem})

    async def turn_off(request: Request) -> Response:
        require_owner(request)
        if door.address:
            services.note(person_of(request), "Phone listener closed")
        await door.turn_off()
        return respond({})

    async def turn_on(request: Request) -> Response:
        address = await open_for(person_of(request), await body(request, _Where))
        return respond({"listen": address.listen})

    return [
        Route("/api/phone", overview),
        Route("/api/phone/on", turn_on, methods=["POST"]),
        Route("/api/phone/off", turn_off, methods=["POST"]),
        Route("/api/phone/pairing", offer, methods=["POST"]),
        Route("/api/phone/pairing", cancel, methods=["DELETE"]),
        Route("/api/phone/pairing/confirm", confirm, methods=["POST"]),
        Route("/api/phone/devices/{name:path}", revoke, methods=["DELETE"]),
    ]


def _picture(url: str) -> str:
    import segno

    return segno.make(url, error="l").svg_data_uri(light="#fff", omitsize=True)
