"""JSON in and out of routes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError, field_validator
from starlette.requests import Request
from starlette.responses import Response

from bridgelog.core.errors import BridgelogError, NotFoundError, OwnerOnlyError, UsageError

BODY_BYTES = 1024 * 1024
_LARGEST_PAGE = 100

_STATUSES = {UsageError: 400, OwnerOnlyError: 403, NotFoundError: 404}

Model = TypeVar("Model", bound=BaseModel)


class Paged(BaseModel):
    limit: int = Field(30, ge=1)
    cursor: str | None = None

    @field_validator("limit")
    @classmethod
    def _at_most_a_page(cls, limit: int) -> int:
        return min(limit, _LARGEST_PAGE)


async def body(request: Request, model: type[Model]) -> Model:
    data = b""
    async for chunk in request.stream():
        data += chunk
        if len(data) > BODY_BYTES:
            raise UsageError(f"A request's body may have {BODY_BYTES >> 20} MB.")
    with _explaining():
        return model.model_validate_json(data or b"{}")


def query(request: Request, model: type[Model]) -> Model:
    with _explaining():
        return model.model_validate({name: value for name, value in request.query_params.items() if value})


@contextmanager
def _explaining() -> Iterator[None]:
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
    return respond({"error": str(error)}, status)
