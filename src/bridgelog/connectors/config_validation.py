"""Finds the mistakes in a configuration that need a connector, or a look at all connections, to detect."""

import difflib
from collections.abc import Iterator
from contextlib import suppress

from pydantic import ValidationError

from bridgelog.config.mistakes import Mistake, explain, unknown_key
from bridgelog.config.model import BUILT_IN_PROFILES, Config, Connection
from bridgelog.connectors.contract import Connector
from bridgelog.connectors.registry import ConnectorRegistry
from bridgelog.core.errors import UsageError


def secret_names(connector: Connector) -> list[str]:
    return [field.name for field in connector.form if field.secret]


def find_mistakes(registry: ConnectorRegistry, config: Config) -> Iterator[Mistake]:
    for name in config.profiles.keys() & BUILT_IN_PROFILES.keys():
        yield Mistake(("profiles", name), "is built in. Give yours another name")
    if config.default_profile not in config.all_profiles:
        yield Mistake(("default_profile",), f"must be one of {', '.join(config.all_profiles)}")
    if set(config.member_profiles) - {"*", *config.all_profiles}:
        yield Mistake(("member_profiles",), f"must be among {', '.join(config.all_profiles)}")
    for name, connection in config.connections.items():
        yield from _via_mistakes(name, config)
        try:
            connector = registry.for_target(connection.target)
            draft = connector.parse(connection.target)
        except UsageError as error:
            yield Mistake(("connections", name, "target"), str(error))
            continue
        for secret in draft.secrets:
            yield _misplaced_secret(name, "target", secret)
        yield from _option_mistakes(name, connection, connector)
        yield from _tunnel_mistakes(name, config, registry)


def _tunnel_mistakes(name: str, config: Config, registry: ConnectorRegistry) -> Iterator[Mistake]:
    connection = config.connections[name]
    connector, path = registry.for_target(connection.target), ("connections", name, "via")
    if connection.via and not connector.takes_via:
        yield Mistake(path, f"a {connector.title} connection cannot go through another")
    elif via := config.connections.get(connection.via or ""):
        # A bad target is reported under its own name.
        with suppress(UsageError):
            if not registry.for_target(via.target).gives_tunnels:
                yield Mistake(path, "must name an SSH connection")


def _option_mistakes(name: str, connection: Connection, connector: Connector) -> Iterator[Mistake]:
    known = connector.options.model_fields
    for key in connection.options:
        if key in secret_names(connector):
            yield _misplaced_secret(name, key, key)
        elif key not in known:
            yield unknown_key(("connections", name, key), [*Connection.model_fields, *known])
    try:
        connector.options.model_validate({k: v for k, v in connection.options.items() if k in known})
    except ValidationError as error:
        yield from explain(error, connector.options, ("connections", name))


def _misplaced_secret(name: str, key: str, secret: str) -> Mistake:
    return Mistake(
        ("connections", name, key),
        f"a secret cannot be kept in config.toml. Take it out, and save it in the vault with "
        f"`bridgelog edit {name} --{secret.replace('_', '-')}-stdin`",
    )


def _via_mistakes(name: str, config: Config) -> Iterator[Mistake]:
    path = ("connections", name, "via")
    via = config.connections[name].via
    if via and via not in config.connections:
        near = difflib.get_close_matches(via, config.connections.keys() - {name}, n=1)
        yield Mistake(path, "must name a saved connection" + (f", such as `{near[0]}`" if near else ""))
    chain = [name]
    while via in config.connections and via not in chain:
        chain.append(via)
        via = config.connections[via].via
    if via == name:
        yield Mistake(path, f"goes in a loop: {' → '.join([*chain, name])}")
