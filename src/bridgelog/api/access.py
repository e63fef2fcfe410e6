"""Authentication and origin checks for the daemon's ports, to which any web page can send requests."""

import hashlib
import os
import re
from contextlib import suppress

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bridgelog.api.responses import respond
from bridgelog.api.services import Services
from bridgelog.core.calls import CallFailure, Person
from bridgelog.core.errors import NotFoundError, OwnerOnlyError
from bridgelog.host.connection_limits import mark_authenticated
from bridgelog.identity.browsers import Credentials
from bridgelog.identity.sessions import remote_session

_FROM_CONTROL_SOCKET = "bridgelog.control"
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")
# How a container under Docker Desktop names this machine's loopback. Prometheus cannot send another Host.
_CONTAINERS_HOST = re.compile(r"host\.docker\.internal:[0-9]{1,5}")

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    b"font-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def cookie_name(services: Services) -> str:
    # Browsers share a host's cookies between its ports, so each home needs a name of its own.
    return "bridgelog-" + hashlib.sha256(os.fsencode(services.home.path)).hexdigest()[:8]


def credentials_of(services: Services, request: HTTPConnection) -> Credentials:
    return Credentials(
        request.cookies.get(cookie_name(services), ""), request.headers.get("bridgelog-key", "")
    )


def signed_in(services: Services, request: HTTPConnection) -> Person | None:
    """Returns the signed-in person, or None. It is not cached, so a stream notices a sign-out or a removal."""
    if request.scope.get(_FROM_CONTROL_SOCKET):
        return services.directory.people.owner
    credentials = credentials_of(services, request)
    sign_in = services.directory.browsers.sign_in_of(credentials.cookie)
    if sign_in is None or services.directory.people.is_being_removed(sign_in.person.id):
        return None
    if request.scope["method"] in ("GET", "HEAD") and (signature := request.query_params.get("signature")):
        return sign_in.person if sign_in.accepts_signature(request.scope["path"], signature) else None
    return sign_in.person if sign_in.accepts_key(credentials.key) else None


def person_of(request: HTTPConnection) -> Person:
    """Returns the person who made the request. Every route under `/api/` has one."""
    person: Person = request.scope["user"]
    return person


def require_owner(request: HTTPConnection) -> None:
    if not person_of(request).is_owner:
        raise OwnerOnlyError("Only the owner of this Bridgelog may do that.")


def history_connections(services: Services, person: Person) -> list[str] | None:
    """Returns the connections that a member's agents may use, and whose history they may read. None means all."""
    if person.is_owner:
        return None
    config = services.catalog.config()
    # A stdio agent has a project only while it is connected.
    sessions = [session for session in services.sessions if person.sees(session)]
    for agent in services.directory.agents.visible_to(person):
        profile = config.all_profiles.get(agent.profile or config.default_profile)
        folder = profile.project if profile and agent.kind != "local" else None
        sessions.append(remote_session("", agent.id, agent.name, person, folder))
    usable: set[str] = set()
    for session in sessions:
        with suppress(CallFailure):
            usable.update(services.authority.rights(session).connections())
    return sorted(usable)


def require_history(services: Services, person: Person, connection: str | None) -> list[str] | None:
    """Returns `history_connections`, and raises `NotFoundError` if `connection` is given and not among them."""
    readable = history_connections(services, person)
    if connection and readable is not None and connection not in readable:
        raise NotFoundError(f"None of your agents may use a connection named {connection[:100]!r}.")
    return readable


def as_owner(app: ASGIApp, services: Services) -> ASGIApp:
    """Serves every request as the owner's. It is for the control socket, which only the home's OS user can open."""
    # Read once, so that `stop` still works when bridgelog.db is damaged.
    owner = services.directory.people.owner

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        await app({**scope, _FROM_CONTROL_SOCKET: True, "user": owner}, receive, send)

    return serve


def _is_containers_scrape(request: HTTPConnection, host: str) -> bool:
    """Whether a container is scraping `/metrics`.

    DNS could give that host name to anyone, so it opens no other route.
    """
    route = request.scope.get("method"), request.scope["path"]
    return route == ("GET", "/metrics") and _CONTAINERS_HOST.fullmatch(host) is not None


class BrowserGate:
    """Checks Host and Origin on every route, and the sign-in on all of `/api/`. Other routes check their own tokens."""

    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app = app
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *HEADERS]
            await send(message)

        app = self._refusal(HTTPConnection(scope)) or self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> Response | None:
        host, public_url = request.headers.get("host", "").lower(), self._services.public_url
        origin, origins = request.headers.get("origin"), [None, public_url]
        if f"https://{host.removesuffix(':443')}" != public_url:
            # Any port passes, so that the app works through `ssh -L`.
            if _LOOPBACK_HOST.fullmatch(host):
                origins.append(f"http://{host}")
            elif not _is_containers_scrape(request, host):
                # MCP has a wrong Origin answered with 403, whatever else is wrong.
                status = 421 if origin in origins else 403
                return respond({"error": f"Open Bridgelog as {public_url or self._services.url}."}, status)
        if origin not in origins:
            return respond({"error": "Requests from other sites are refused."}, 403)
        if request.scope["path"].startswith("/api/"):
            request.scope["user"] = signed_in(self._services, request) or self._redeem_link(request)
            if request.scope["user"] is None:
                return respond({"error": "Sign in with `bridgelog open`."}, 401)
            mark_authenticated(request)
        return None

    def _redeem_link(self, request: HTTPConnection) -> Person | None:
        credentials = credentials_of(self._services, request)
        person = self._services.directory.browsers.redeem_link(credentials)
        if person:
            self._services.note(
                person, f"Sign-in link used by a {'browser' if credentials.key else 'script'}"
            )
        return person
