"""The web app's files, and signing in and out."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from bridgelog.api.access import cookie_name, credentials_of, history_connections, person_of
from bridgelog.api.models import Link
from bridgelog.api.responses import JsonRoute, respond
from bridgelog.api.services import Services
from bridgelog.core.calls import Person
from bridgelog.core.errors import NotFoundError
from bridgelog.identity.browsers import LINK_SECONDS, SIGN_IN_SECONDS, Credentials

_STATIC = Path(__file__).parent.parent / "static"


def sign_in_link(services: Services, person: Person, seconds: float) -> str:
    """Issues a sign-in link for the person. It is logged as the owner's act, as only the owner may do it."""
    token = services.directory.browsers.issue_link(person, seconds)
    services.note(services.directory.people.owner, f"Sign-in link made for {person.name}")
    return f"{services.public_url or services.url}/sign-in?token={token}"


def control_routes(services: Services) -> list[Route]:
    async def issue_link(request: Request) -> Link:
        return {"url": sign_in_link(services, person_of(request), LINK_SECONDS)}

    return [JsonRoute("POST", "/api/sign-in-links", issue_link)]


def routes(services: Services) -> list[BaseRoute]:
    """The sign-in routes and the app's files. They must come last, since the page matches every path."""
    browsers = services.directory.browsers

    async def sign_in(request: Request) -> Response:
        token = request.query_params.get("token", "")
        if (person := browsers.person_for_link(token)) is None:
            return RedirectResponse("/?sign-in=expired", 303)
        is_browser = "text/html" in request.headers.get("accept", "")
        credentials = Credentials.for_link(token, is_browser=is_browser)
        # An invitation passes through others' mail or chat, so a new one must end all that came from the old.
        if person.is_owner and not is_browser and request.method == "GET":
            browsers.keep_cookie(person, credentials)
        response = _page_with_key(credentials.key) if is_browser else RedirectResponse("/", 303)
        secure = services.public_url is not None
        response.set_cookie(
            cookie_name(services),
            credentials.cookie,
            SIGN_IN_SECONDS,
            secure=secure,
            httponly=True,
            samesite="strict",
        )
        return response

    async def sign_out(request: Request) -> Response:
        browsers.sign_out(credentials_of(services, request).cookie)
        services.changed()
        response = respond({})
        response.delete_cookie(cookie_name(services))
        return response

    async def page(request: Request) -> Response:
        if request.url.path.startswith("/api/"):
            raise NotFoundError("There is no such route.")
        return FileResponse(_STATIC / "index.html", status_of_page(request))

    def status_of_page(request: Request) -> int:
        """Checks a page load by its cookie alone. It has no key, and the page itself holds no data."""
        credentials = credentials_of(services, request)
        known = browsers.sign_in_of(credentials.cookie)
        person = known.person if known else browsers.person_to_sign_in(credentials)
        if person is None:
            return 401
        view, _, connection = request.path_params["path"].partition("/")
        readable = history_connections(services, person) if view == "history" and connection else None
        return 200 if readable is None or connection in readable else 404

    return [
        Route("/sign-in", sign_in),
        Route("/api/sign-out", sign_out, methods=["POST"]),
        Mount("/assets", StaticFiles(directory=_STATIC / "assets", check_dir=False)),
        Route("/{path:path}", page),
    ]


def _page_with_key(key: str) -> Response:
    # In a redirect's URL, the key would stay in the browser's history.
    page = (_STATIC / "index.html").read_text(encoding="utf-8")
    return HTMLResponse(page.replace("</head>", f'<meta name="bridgelog-key" content="{key}"></head>'))
