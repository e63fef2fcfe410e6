"""Parses the JSON and the query of a request, and turns a handler's result or error into a JSON reply."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, Field, ValidationError, field_validator
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridgelog.api.models import ErrorReply, UntrustedKey
from bridgelog.core.errors import BridgelogError, NotFoundError, OwnerOnlyError, UsageError

BODY_BYTES = 1024 * 1024
_LARGEST_PAGE = 100

_STATUSES = {UsageError: 400, OwnerOnlyError: 403, NotFoundError: 404}

Model = TypeVar("Model", bound=BaseModel)


class JsonRoute(Route):
    """A route that sends what its handler returns as JSON. The handler's return type is the reply's model."""

    def __init__(
        self, method: str, path: str, handler: Callable[[Request], Awaitable[Mapping[str, object]]]
    ) -> None:
        async def endpoint(request: Request) -> Response:
            return respond(await handler(request))

        super().__init__(path, endpoint, methods=[method], name=handler.__name__)
        self.method = method
        self._handler = handler

    @property
    def reply_model(self) -> Any:
        return get_type_hints(self._handler)["return"]


class UntrustedPeerError(BridgelogError):
    """A connection's check met a key, or weak TLS, that the user may choose to accept."""

    def __init__(self, message: str, untrusted: UntrustedKey) -> None:
        super().__init__(message)
        self.untrusted = untrusted


class Paged(BaseModel):
    limit: int = Field(30, ge=1)
    cursor: str | None = None

    @field_validator("limit")
    @classmethod
    def _cap_limit(cls, limit: int) -> int:
        return min(limit, _LARGEST_PAGE)


async def body(request: Request, model: type[Model]) -> Model:
    data = b""
    async for chunk in request.stream():
        data += chunk
        if len(data) > BODY_BYTES:
            raise UsageError(f"A request's body may have {BODY_BYTES >> 20} MB.")
    with _as_usage_error():
        return model.model_validate_json(data or b"{}")


def query(request: Request, model: type[Model]) -> Model:
    with _as_usage_error():
        return model.model_validate({name: value for name, value in request.query_params.items() if value})


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc'])) or 'body'}: {problem['msg']}"
            for problem in error.errors(include_input=False)
        )
        raise UsageError("; ".join(problems)) from None


def respond(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")


async def respond_to_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, BridgelogError)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 409)
    reply: ErrorReply = {"error": str(error)}
    if isinstance(error, UntrustedPeerError):
        reply["untrusted"] = error.untrusted
    return respond(reply, status)
