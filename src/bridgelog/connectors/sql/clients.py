"""Parses `psql`, `mysql` and `mariadb` commands that an agent runs in its own shell."""

import re
from dataclasses import replace
from typing import ClassVar

from bridgelog.config.listen import is_loopback
from bridgelog.config.model import Connection
from bridgelog.connectors.clients import (
    ClientCommand,
    Clients,
    Endpoint,
    EndpointMatch,
    is_same_host,
    options,
    port_of,
)
from bridgelog.connectors.sql.address import libpq_settings, parse_address
from bridgelog.connectors.sql.options import QUERY, SCHEMA
from bridgelog.connectors.sql.url_parameters import MYSQL, POSTGRESQL, Scheme
from bridgelog.guards.shell.outline import Invocation

# For each setting, its flags and its variable.
_PSQL = {
    "host": "-h --host PGHOST",
    "hostaddr": "PGHOSTADDR",
    "port": "-p --port PGPORT",
    "user": "-U --username PGUSER",
    "dbname": "-d --dbname PGDATABASE",
    "password": "PGPASSWORD",
    "options": "PGOPTIONS",
    "service": "PGSERVICE",
    "sql": "-c --command",
    # What a tool call cannot do.
    "other": "-f --file -o --output -v --set --variable",
    "format": "-F --field-separator -R --record-separator -P --pset -L --log-file -T --table-attr",
}
_MYSQL = {
    "host": "-h --host MYSQL_HOST",
    "port": "-P --port MYSQL_TCP_PORT",
    "user": "-u --user",
    "dbname": "-D --database",
    "password": "-p --password MYSQL_PWD",
    "sql": "-e --execute",
    "service": "-S --socket --defaults-file --defaults-extra-file --login-path",
}
_DESCRIBE = re.compile(r"\\d[t+]*(?: +([\w.]+))? *;?")


class _SqlClients(Clients):
    scheme: ClassVar[Scheme]

    def fit(self, typed: Endpoint, name: str, connection: Connection, *, resolve: bool) -> EndpointMatch:
        found = parse_address(connection.target, self.scheme)
        saved = Endpoint(found.host, found.port, found.user, found.database)
        if not is_same_host(typed, saved, connection):
            return EndpointMatch.ELSEWHERE
        if (typed.port or self.scheme.port) != saved.port:
            # A database on another local port is most often a tunnel to somewhere else.
            return (
                EndpointMatch.ELSEWHERE if typed.port or is_loopback(typed.host) else EndpointMatch.SAME_HOST
            )
        return (
            EndpointMatch.SERVES
            if self._normalized(typed).logs_in_as(self._normalized(saved))
            else EndpointMatch.SAME_HOST
        )

    def _normalized(self, place: Endpoint) -> Endpoint:
        return place


class PostgresClients(_SqlClients):
    programs = ("psql",)
    scheme = POSTGRESQL

    def read(self, command: Invocation, *, reads_files: bool) -> ClientCommand:
        given = _settings(command, _PSQL, operands=("dbname", "user"))
        if re.match(r"postgres(ql)?://|.*=", given.get("dbname", ""), re.DOTALL):
            named = libpq_settings(given.pop("dbname"))
            # libpq takes what follows a password's bare `@` for the host, which would then be shown.
            if named is None or "@" in named.get("host", ""):
                return ClientCommand(Endpoint(""))
            given |= {"dbname": command.variables.get("PGDATABASE", "")} | named
        given["host"] = given.get("hostaddr") or given.get("host", "")
        return _reach(given, command)

    def _normalized(self, place: Endpoint) -> Endpoint:
        return replace(place, database=place.database or place.user)


class MysqlClients(_SqlClients):
    programs = ("mysql", "mariadb")
    scheme = MYSQL

    def read(self, command: Invocation, *, reads_files: bool) -> ClientCommand:
        reach = _reach(_settings(command, _MYSQL, operands=("dbname",)), command)
        # A tool call would run without this safety catch.
        if not {"-U", "--safe-updates", "--i-am-a-dummy"}.isdisjoint(command.arguments):
            reach.tool = None
        return reach


def _settings(command: Invocation, table: dict[str, str], operands: tuple[str, ...]) -> dict[str, str]:
    """The command's settings, from its flags first, then its operands, then its environment variables."""
    names = {spelling: name for name, spellings in table.items() for spelling in spellings.split()}
    valued = " ".join(spelling for spelling, name in names.items() if name != "password")
    given: dict[str, str] = {}
    unnamed = []
    for flag, value, _ in options(command.arguments, valued, attached="-p"):
        if not flag:
            unnamed.append(value)
        elif name := names.get(flag):
            given[name] = f"{given[name].rstrip('; ')}; {value}" if name == "sql" and name in given else value
    given |= zip([name for name in operands if name not in given], unnamed, strict=False)
    return {
        names[variable]: value for variable, value in command.variables.items() if variable in names
    } | given


def _reach(given: dict[str, str], command: Invocation) -> ClientCommand:
    host = given.get("host") or ("" if "service" in given else "localhost")
    place = Endpoint(host, port_of(given.get("port")), given.get("user", ""), given.get("dbname", ""))
    reach = ClientCommand(place, [given.get("password", "")])
    sql = (given.get("sql") or command.input or "").strip()
    if given.keys() & {"other", "service", "options"} or (given.get("port") and not place.port) or not sql:
        return reach
    if described := _DESCRIBE.fullmatch(sql):
        reach.tool, reach.arguments = SCHEMA.name, {"table": described[1]} if described[1] else {}
    # The client's own commands start with a backslash.
    elif not re.search(r"(?:^|;)\s*\\|\\[gG]", sql, re.MULTILINE):
        reach.tool, reach.arguments = QUERY.name, {"sql": sql}
    return reach
