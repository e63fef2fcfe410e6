"""Pairing, listing and revoking phones. The phone itself never reaches these routes."""

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.routing import Route

from bridgelog.api.access import person_of, require_owner
from bridgelog.api.models import DeviceJson, Empty, Listening, PairingLink, Phone, Phones, RevokedPhone
from bridgelog.api.phone.address import PhoneAddress
from bridgelog.api.phone.listener import PhoneListener
from bridgelog.api.responses import JsonRoute, body
from bridgelog.api.services import Services
from bridgelog.core.calls import Person
from bridgelog.core.errors import OwnerOnlyError


class _ListenOptions(BaseModel):
    listen: str | None = Field(None, max_length=300)
    url: str | None = Field(None, max_length=500)


class _Confirmation(BaseModel):
    code: str = Field(max_length=100)
    name: str | None = None
    control: bool = False


def routes(services: Services, listener: PhoneListener) -> list[Route]:
    phones, pairing = services.phones, listener.pairing

    async def overview(request: Request) -> Phones:
        person, address = person_of(request), phones.address
        offer = pairing.of(person)
        devices: list[Phone] = [
            {**device.as_json(), "connected": listener.channels.is_connected(device.id)}
            for device in phones.visible_to(person)
        ]
        return {
            "on": listener.address is not None,
            "listen": address.listen if address else None,
            "proxy_url": address.proxy_url if address else None,
            "pairing": offer.as_json() if offer else None,
            "devices": devices,
        }

    async def open_for(person: Person, options: _ListenOptions) -> PhoneAddress:
        before = listener.address
        wanted = PhoneAddress.chosen(options.listen, options.url, phones.address)
        if wanted != before and not person.is_owner:
            raise OwnerOnlyError(
                "Only the owner may open or move the phone's listener, with `bridgelog phone`."
            )
        address = await listener.open(wanted)
        if address != before:
            services.note(person, "Phone listener opened")
        return address

    async def offer(request: Request) -> PairingLink:
        person = person_of(request)
        address = await open_for(person, await body(request, _ListenOptions))
        page_url = address.page_url()
        made = pairing.offer(person, is_https=address.is_https)
        url = page_url + pairing.fragment(made)
        return {"url": url, "listen": address.listen, "qr": _qr_code(url), **made.as_json()}

    async def confirm(request: Request) -> DeviceJson:
        person, asked = person_of(request), await body(request, _Confirmation)
        device = pairing.confirm(person, asked.code, asked.name, control=asked.control)
        services.note(
            person, f"Phone paired, {'with control' if device.control else 'view-only'}: {device.label}"
        )
        return device.as_json()

    async def cancel(request: Request) -> Empty:
        pairing.end(person_of(request))
        return {}

    async def revoke(request: Request) -> RevokedPhone:
        device = phones.named(person_of(request), request.path_params["name"])
        phones.remove(device)
        services.note(person_of(request), f"Phone revoked: {device.label}")
        services.changed()
        return {**device.as_json(), "saved": not services.directory.saver.problem}

    async def turn_off(request: Request) -> Empty:
        require_owner(request)
        if listener.address:
            services.note(person_of(request), "Phone listener closed")
        await listener.turn_off()
        return {}

    async def turn_on(request: Request) -> Listening:
        address = await open_for(person_of(request), await body(request, _ListenOptions))
        return {"listen": address.listen}

    return [
        JsonRoute("GET", "/api/phone", overview),
        JsonRoute("POST", "/api/phone/on", turn_on),
        JsonRoute("POST", "/api/phone/off", turn_off),
        JsonRoute("POST", "/api/phone/pairing", offer),
        JsonRoute("DELETE", "/api/phone/pairing", cancel),
        JsonRoute("POST", "/api/phone/pairing/confirm", confirm),
        JsonRoute("DELETE", "/api/phone/devices/{name:path}", revoke),
    ]


def _qr_code(url: str) -> str:
    import segno

    return segno.make(url, error="l").svg_data_uri(light="#fff", omitsize=True)
