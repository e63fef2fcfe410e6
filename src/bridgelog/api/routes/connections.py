"""The routes behind the Connections page."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

from pydantic import BaseModel, ConfigDict, SecretStr
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridgelog.api.access import require_owner
from bridgelog.api.responses import body, respond
from bridgelog.config.model import Connection, Mode
from bridgelog.connectors.admin import Admin, Change, Plan, keys_from
from bridgelog.connectors.catalog import Catalog
from bridgelog.connectors.checks import check
from bridgelog.connectors.contract import LoginRefused, UntrustedPeer, WeakTls
from bridgelog.core.calls import CallFailure
from bridgelog.core.errors import UsageError
from bridgelog.vault.secret import Secret


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    name: str = ""
    trust: list[str] = []
    accept_weak_tls: bool = False

    def trusts(self, peer: UntrustedPeer) -> bool:
        return peer.fingerprint in self.trust or (self.accept_weak_tls and isinstance(peer, WeakTls))


class _Form(_Request):
    target: str = ""
    mode: Mode = Mode.ASK
    description: str = ""
    via: str | None = None
    projects: list[str] = []
    options: dict[str, Any] = {}
    secrets: dict[str, SecretStr | None] = {}
    check: bool = True

    def change(self, name: str, saved_options: Iterable[str] = ()) -> Change:
        """`options`, when it is sent, is the whole set: a saved one that it lacks is removed."""
        options = dict.fromkeys(saved_options) | self.options if "options" in self.model_fields_set else {}
        settings = self.model_dump(mode="json", include=set(Connection.model_fields), exclude_unset=True)
        secrets = {
            key: None if value is None else Secret(value.get_secret_value())
            for key, value in self.secrets.items()
            # An input that was left blank keeps its secret.
            if value is None or value.get_secret_value()
        }
        return Change(name, keys_from(settings, options), secrets)


def routes(catalog: Catalog, changed: Callable[[], None]) -> list[Route]:
    """Whatever may wait on a lock, the disk or the keychain runs in a thread, so that calls go on."""
    admin = Admin(catalog)

    async def types(request: Request) -> Response:
        described = [
            {
                "type": connector.type,
                "title": connector.title,
                "example_target": connector.example_target,
                "takes_via": connector.takes_via,
                "gives_tunnels": connector.gives_tunnels,
                "fields": [asdict(field) for field in connector.form],
            }
            # The form opens on the first, and a type that others go through is the first to be added.
            for connector in sorted(catalog.registry, key=lambda each: not each.gives_tunnels)
        ]
        return respond({"types": described})

    async def add(request: Request) -> Response:
        require_owner(request)
        form = await body(request, _Form)
        return await save(await asyncio.to_thread(admin.plan_add, form.change(form.name.strip())), form)

    async def edit(request: Request) -> Response:
        require_owner(request)
        form, name = await body(request, _Form), request.path_params["name"]
        if form.name not in ("", name):
            raise UsageError(
                "A connection cannot be renamed. Add one under the new name, and remove this one."
            )
        change = form.change(name, catalog.connection(name).options)
        return await save(await asyncio.to_thread(admin.plan_edit, change), form)

    async def save(plan: Plan, form: _Form) -> Response:
        try:
            detail = (
                await check(catalog, plan.target, form.trusts) if form.check and plan.needs_test else None
            )
        except CallFailure as failure:
            return _refusal(failure)
        if form.accept_weak_tls:
            plan.target.tls.accept_next()
        await asyncio.to_thread(admin.save, plan)
        changed()
        connection = catalog.describe(plan.change.name)
        return respond({"connection": connection, "detail": detail, "warnings": plan.warnings})

    async def remove(request: Request) -> Response:
        require_owner(request)
        name = request.path_params["name"]
        await asyncio.to_thread(admin.remove, name)
        changed()
        return respond({"removed": name})

    async def test(request: Request) -> Response:
        require_owner(request)
        asked = await body(request, _Request)
        target = await asyncio.to_thread(catalog.target, asked.name)
        try:
            return respond({"detail": await check(catalog, target, asked.trusts)})
        except CallFailure as failure:
            return _refusal(failure)

    return [
        Route("/api/connection-types", types),
        Route("/api/connections", add, methods=["POST"]),
        Route("/api/connections/{name:path}", edit, methods=["PUT"]),
        Route("/api/connections/{name:path}", remove, methods=["DELETE"]),
        Route("/api/checks", test, methods=["POST"]),
    ]


def _refusal(failure: CallFailure) -> Response:
    answer: dict[str, Any] = {
        "error": failure.detail if isinstance(failure, LoginRefused | WeakTls) else failure.reason
    }
    if isinstance(failure, UntrustedPeer):
        answer["untrusted"] = {"host": failure.host, "fingerprint": failure.fingerprint}
    if isinstance(failure, WeakTls):
        answer["untrusted"]["tls"] = failure.level
    return respond(answer, status=409)
