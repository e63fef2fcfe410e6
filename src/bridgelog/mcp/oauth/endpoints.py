"""The OAuth routes: discovery, and the SDK's handlers.

A handler is built for each request, since the issuer depends on the address used.
"""

import time
from collections import Counter
from collections.abc import Awaitable, Callable

from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from mcp.server.auth.provider import construct_redirect_uri
from mcp.server.auth.settings import ClientRegistrationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from pydantic import AnyUrl
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from bridgelog.core.errors import NotFoundError
from bridgelog.gateway.services import GatewayServices
from bridgelog.mcp.oauth.clients import is_local
from bridgelog.mcp.oauth.flows import Flows
from bridgelog.mcp.oauth.provider import Provider

_MOST_IN_A_MINUTE = 100
_MINUTE = 60


class Throttle:
    """Limits one route's requests per address. Requests through a proxy all have the proxy's address."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._counts: Counter[str] = Counter()
        self._resets_at = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        now, (address, _) = time.monotonic(), scope["client"] or ("", 0)
        if now >= self._resets_at:
            self._counts.clear()
            self._resets_at = now + _MINUTE
        self._counts[address] += 1
        app = self._app
        if self._counts[address] > _MOST_IN_A_MINUTE:
            problem = f"An address may begin {_MOST_IN_A_MINUTE} sign-ins a minute. Try again in a minute."
            app = JSONResponse({"error": "temporarily_unavailable", "error_description": problem}, 429)
            app.headers["retry-after"] = str(_MINUTE)
        await app(scope, receive, send)


RESOURCE_METADATA = "/.well-known/oauth-protected-resource"

_BODY_BYTES = 16 * 1024


def origin_of(services: GatewayServices, request: Request) -> str:
    """Returns the daemon's address for this client. The Host header has been checked; proxy headers are ignored."""
    return services.public_url or f"http://{request.headers['host'].lower()}"


def routes(services: GatewayServices, flows: Flows) -> list[Route]:
    async def resource_metadata(request: Request) -> Response:
        origin = origin_of(services, request)
        return JSONResponse(
            {
                "resource": f"{origin}/mcp",
                "resource_name": "Bridgelog",
                "authorization_servers": [origin],
                "bearer_methods_supported": ["header"],
            }
        )

    async def server_metadata(request: Request) -> Response:
        origin = origin_of(services, request)
        # `iss` is sent but not advertised: Codex 0.143 to 0.146 drop it, and then fail if it was promised.
        return JSONResponse(
            {
                "issuer": origin,
                "authorization_endpoint": f"{origin}/authorize",
                "token_endpoint": f"{origin}/token",
                "registration_endpoint": f"{origin}/register",
                "revocation_endpoint": f"{origin}/revoke",
                "response_types_supported": ["code"],
                "grant_types_supported": ["authorization_code", "refresh_token"],
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["none"],
                "revocation_endpoint_auth_methods_supported": ["none"],
            }
        )

    def route(
        path: str,
        handle: Callable[[Provider, Request], Awaitable[Response]],
        method: str,
        *guards: Middleware,
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            return await handle(Provider(services, flows, origin_of(services, request)), request)

        limit = Middleware(RequestBodyLimitMiddleware, _BODY_BYTES)
        return Route(path, endpoint, methods=[method], middleware=[*guards, limit])

    return [
        Route(RESOURCE_METADATA, resource_metadata),
        Route(f"{RESOURCE_METADATA}/mcp", resource_metadata),
        Route("/.well-known/oauth-authorization-server", server_metadata),
        Route("/.well-known/{other:path}", _unknown),
        route("/register", _register, "POST", Middleware(Throttle)),
        route("/authorize", _authorize, "GET", Middleware(Throttle)),
        route("/token", _token, "POST"),
        route("/revoke", _revoke, "POST"),
    ]


async def _unknown(request: Request) -> Response:
    """Returns 404 for other discovery paths. Clients try the next after a 404, but the web app would answer 401."""
    raise NotFoundError("There is no such route.")


async def _register(provider: Provider, request: Request) -> Response:
    return await RegistrationHandler(provider, ClientRegistrationOptions(enabled=True)).handle(request)


async def _authorize(provider: Provider, request: Request) -> Response:
    response = await AuthorizationHandler(provider).handle(request)
    if (location := response.headers.get("location")) and not location.startswith(f"{provider.origin}/"):
        target = AnyUrl(location)
        # RFC 9700, 4.11.2: anyone can register an address, so with no human's answer we send nobody there.
        if not is_local(target):
            parameters = dict(target.query_params())
            return JSONResponse({name: parameters.get(name) for name in ("error", "error_description")}, 400)
        response.headers["location"] = construct_redirect_uri(location, iss=provider.origin)
    return response


async def _token(provider: Provider, request: Request) -> Response:
    if problem := provider.wrong_resource((await request.form()).get("resource")):
        return JSONResponse({"error": "invalid_target", "error_description": problem}, 400)
    response: Response = await TokenHandler(provider, ClientAuthenticator(provider)).handle(request)
    return response


async def _revoke(provider: Provider, request: Request) -> Response:
    return await RevocationHandler(provider, ClientAuthenticator(provider)).handle(request)
