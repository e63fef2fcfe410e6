"""Generates the web app's types from the HTTP API's models, and checks real replies against those models."""

import json
import subprocess
from functools import cache
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, with_config
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from bridgelog.api.models import ErrorReply, Events, PhoneEvents
from bridgelog.api.responses import JsonRoute
from tests.surface import declared

_WEB = Path(__file__).parents[2] / "web"
GENERATED = _WEB / "src" / "model" / "generated.ts"


@cache
def json_routes():
    """Each route that has a model, by `METHOD PATH`."""
    found = {
        f"{route.method} {route.path_format}": route
        for route in declared.route_objects()
        if isinstance(route, JsonRoute)
    }
    return dict(sorted(found.items()))


class _Schema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema):
        # The generator would declare a named type for each field that has a title.
        return False


def typescript():
    reply_models = TypedDict("Replies", {name: route.reply_model for name, route in json_routes().items()})

    @with_config(ConfigDict(use_attribute_docstrings=True))
    class Models(TypedDict):
        replies: reply_models
        error: ErrorReply
        events: Events
        phone_events: PhoneEvents

    schema = TypeAdapter(Models).json_schema(schema_generator=_Schema)
    for model in schema["$defs"].values():
        model["title"] = model["title"].removesuffix("Json")
    command = ["node", _WEB / "generate.js"]
    return subprocess.run(
        command, input=json.dumps(schema), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


_adapter = cache(TypeAdapter)


def _validate(model, text):
    _adapter(model).validate_json(text, strict=True, extra="forbid")


def check_reply(method, path, status, text):
    """Fails if a JSON route's reply has a field too many, too few or of another type."""
    for route in json_routes().values():
        if route.method == method and route.path_regex.match(path):
            _validate(route.reply_model if status == 200 else ErrorReply, text)
            return


def check_response(response):
    """`check_reply` as an HTTPX hook."""
    if response.headers.get("content-type") == "application/json":
        check_reply(response.request.method, response.request.url.path, response.status_code, response.read())


def check_event(name, data, stream=Events):
    _validate(stream.__annotations__[name], json.dumps(data))
