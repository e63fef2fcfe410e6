"""The commands, routes and settings that the code declares."""

from pathlib import Path
from typing import NamedTuple
from unittest.mock import MagicMock, patch

from starlette.routing import Route
from typer.core import TyperGroup
from typer.main import get_command

from bridgelog.api import app as http
from bridgelog.api.routes import phone
from bridgelog.cli.app import app
from bridgelog.config.model import Config
from bridgelog.connectors.registry import ConnectorRegistry
from bridgelog.host.home import Home


class Setting(NamedTuple):
    table: str
    key: str
    schema: dict
    # The one type of connection that takes it.
    only_for: str = ""


def commands(command=None, words="bridgelog"):
    """Each command and subcommand, by the words that call it."""
    command = command or get_command(app)
    found = {words: command}
    if isinstance(command, TyperGroup):
        for name in command.list_commands(None):
            if not (inner := command.get_command(None, name)).hidden:
                found |= commands(inner, f"{words} {name}")
    return found


def parameters(command, kind):
    """`kind` is `argument` or `option`."""
    return [each for each in command.params if each.param_type_name == kind and not each.hidden]


def route_objects():
    """The routes of the port and the control socket. No handler runs, so the services are mocks."""
    parts = MagicMock(url="http://127.0.0.1:7428", public_url=None)
    with patch.object(http, "Starlette") as starlette:
        http.browser_app(parts, MagicMock(), phone.routes(parts, MagicMock()))
        http.control_app(parts, [])
    found = (route for call in starlette.call_args_list for route in call.kwargs["routes"])
    return [route for route in found if isinstance(route, Route)]


def routes():
    """As `METHOD PATH`."""
    return {
        f"{method} {route.path_format}"
        for route in route_objects()
        for method in route.methods or ["ANY"]
        if method != "HEAD"
    }


def connectors():
    # Building them does no I/O.
    return ConnectorRegistry(Home(Path("unused")))


def settings():
    found = list(_settings_of(Config, ""))
    for connector in connectors():
        options = _settings_of(connector.options, "connections.NAME")
        found += [setting._replace(only_for=connector.type) for setting in options]
    return found


def _settings_of(model, table):
    schema = model.model_json_schema()

    def resolved(field):
        # TOML has no null: an optional key is one that is left out.
        field = field | field.get("anyOf", [{}])[0]
        return schema["$defs"][field["$ref"].rpartition("/")[2]] | field if "$ref" in field else field

    def walk(section, table):
        for key, declared in section["properties"].items():
            field, path = resolved(declared), f"{table}.{key}".lstrip(".")
            entry = next(iter(field.get("patternProperties", {}).values()), field.get("additionalProperties"))
            if "properties" in field:
                yield from walk(field, path)
            elif isinstance(entry, dict) and "$ref" in entry:
                yield from walk(resolved(entry), f"{path}.NAME")
            else:
                yield Setting(table, key, field | {"required": key in section.get("required", ())})

    return walk(schema, table)
