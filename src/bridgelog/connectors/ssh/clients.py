"""Parses `ssh`, `sshpass`, `scp`, `sftp` and `rsync` in an agent's own shell, and matches them to saved connections."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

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
from bridgelog.connectors.ssh.address import USUAL_PORT, SshAddress, parse_address
from bridgelog.connectors.ssh.config_files import Sources, directive, list_aliases, user_config
from bridgelog.connectors.ssh.options import EXEC
from bridgelog.connectors.transfer.tool import TRANSFER
from bridgelog.core.calls import CallFailure
from bridgelog.core.errors import BridgelogError
from bridgelog.guards.shell.outline import Invocation
from bridgelog.host.files import version_of


@dataclass(frozen=True, slots=True)
class _Config:
    sources: Sources
    aliases: frozenset[str]
    resolved: dict[str, Endpoint] = field(default_factory=dict)


class Matcher:
    def __init__(self) -> None:
        self._configs: dict[Path, _Config] = {}

    def fit(self, typed: Endpoint, name: str, connection: Connection, *, resolve: bool) -> EndpointMatch:
        address = parse_address(connection.target)
        wanted, saved = typed, Endpoint(address.host, address.port, address.user or "")
        if resolve:
            wanted = self._without_alias(typed, None)
            saved = self._without_alias(saved, connection.options.get("ssh_config"))
        port = saved.port or USUAL_PORT
        if is_same_host(wanted, saved, connection):
            if wanted.port not in (None, port):
                return EndpointMatch.ELSEWHERE
            serves = (wanted.port or USUAL_PORT) == port
        elif wanted == typed and typed.host in (name, address.host):
            serves = typed.port in (None, port)
        else:
            return EndpointMatch.ELSEWHERE
        return EndpointMatch.SERVES if serves and wanted.logs_in_as(saved) else EndpointMatch.SAME_HOST

    def _without_alias(self, place: Endpoint, config: str | None) -> Endpoint:
        """Resolves an alias. Only a name that the user's config lists is given to `ssh`, never other input."""
        file = Path(config).expanduser() if config else user_config()
        if not version_of(file):
            return place
        with suppress(BridgelogError, CallFailure):
            known = self._configs.get(file)
            if not (known and known.sources.unchanged()):
                sources = Sources()
                known = self._configs[file] = _Config(sources, frozenset(list_aliases(file, sources)))
            if place.host in known.aliases:
                if place.host not in known.resolved:
                    from bridgelog.connectors.ssh.settings import resolve

                    settings = resolve(SshAddress(place.host), config)
                    known.resolved[place.host] = Endpoint(settings.host, settings.port, settings.user)
                usual = known.resolved[place.host]
                return replace(usual, port=place.port or usual.port, user=place.user or usual.user)
        return place


_SSH_VALUED = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w"
_COPY_VALUED = {
    "scp": "-c -D -F -i -J -l -o -P -S -X",
    "sftp": "-B -b -c -D -F -i -J -l -o -P -R -S -s -X",
    "rsync": "-e --rsh -f --filter --exclude --include --exclude-from --include-from --files-from --port -B -T",
}
# Tunnels, jumps, another config and other options, which a call on the saved connection would leave out.
_UNSUPPORTED_OPTIONS = {
    *("-A", "-D", "-F", "-G", "-J", "-L", "-N", "-O", "-P", "-R", "-W", "-f", "-s", "-w"),
    *("proxyjump", "proxycommand", "localforward", "remoteforward", "dynamicforward", "setenv", "tag"),
}
_PLAIN_COPY = {
    "scp": {"-r", "-p", "-q", "-v", "-C", "-O", "-B", "-P", "-i", "-o"},
    "rsync": {
        "-a",
        "-r",
        "-v",
        "-z",
        "-h",
        "-q",
        "-P",
        "-e",
        "--archive",
        "--progress",
        "--compress",
        "--rsh",
    },
}
_KEYWORDS = {"-l": "user", "-p": "port"}
_REMOTE_PATH = re.compile(r"((?:[^/:]+@)?(?:\[[^/\]]+\]|[^/:]+)):(.*)", re.DOTALL)
_URL = re.compile(r"\w+://([^/]*?)(?::(\d+))?(?:/(.*))?", re.DOTALL)


class SshClients(Clients):
    programs = ("ssh", "sshpass", *_COPY_VALUED)

    def __init__(self) -> None:
        self._matcher = Matcher()

    def read(self, command: Invocation, *, reads_files: bool) -> ClientCommand:
        return _read(command)

    def fit(self, typed: Endpoint, name: str, connection: Connection, *, resolve: bool) -> EndpointMatch:
        return self._matcher.fit(typed, name, connection, resolve=resolve)


def _read(command: Invocation) -> ClientCommand:
    return {"ssh": _read_ssh, "sshpass": _read_sshpass}.get(command.program, _read_copy)(command)


def _inner_invocation(words: list[str], outer: Invocation) -> Invocation:
    return replace(outer, program=os.path.basename(words[0]), arguments=words[1:])


def _read_sshpass(command: Invocation) -> ClientCommand:
    passwords = [command.variables.get("SSHPASS", "")]
    reach = ClientCommand(Endpoint(""))
    for flag, value, position in options(command.arguments, "-p -f -d -P"):
        if flag == "-p":
            passwords.append(value)
        elif not flag:
            inner = _inner_invocation(command.arguments[position:], command)
            if inner.program in ("ssh", *_COPY_VALUED):
                reach = _read(inner)
            break
    reach.passwords += passwords
    return reach


def _read_ssh(command: Invocation) -> ClientCommand:
    """Parses an `ssh` command. Each setting's first value counts, from a flag, `-o` or the destination."""
    given: dict[str, str] = {}
    host, remote = None, ""
    for flag, value, position in options(command.arguments, _SSH_VALUED):
        if flag:
            keyword, value = directive(value) if flag == "-o" else (_KEYWORDS.get(flag, flag), value)
            given.setdefault(keyword, value)
        elif host is None:
            url = _URL.fullmatch(value)
            user, _, host = (unquote(url[1]) if url else value).rpartition("@")
            named = {"user": user.partition(":")[0], "port": url[2] if url else ""}
            given = {keyword: each for keyword, each in named.items() if each} | given
        else:
            remote = " ".join(command.arguments[position:])
            break
    host = given.get("hostname") or (host or "").strip("[]")
    reach = ClientCommand(Endpoint(host, port_of(given.get("port")), given.get("user", "")))
    if remote and not given.keys() & _UNSUPPORTED_OPTIONS and ("port" not in given or reach.place.port):
        reach.tool, reach.arguments = EXEC.name, {"command": remote}
        if command.input and "-n" not in given:
            reach.arguments["stdin"] = command.input
    return reach


def _read_copy(command: Invocation) -> ClientCommand:
    words = list(options(command.arguments, _COPY_VALUED[command.program]))
    flags = {flag: value for flag, value, _ in words if flag}
    paths = [value for flag, value, _ in words if not flag]
    url = next(filter(None, map(_URL.fullmatch, paths)), None)
    remote = None if url else next(filter(None, map(_REMOTE_PATH.fullmatch, paths)), None)
    # Each of these programs runs `ssh`, with the port and the destination after the other options.
    if command.program == "rsync":
        ssh = (flags.get("-e") or flags.get("--rsh") or "").split() or ["ssh"]
    else:
        ssh = ["ssh", *(f"-o{value}" for flag, value, _ in words if flag == "-o")]
        ssh += ["-p", flags["-P"]] if "-P" in flags and not (url and url[2]) else []
    destination = url[0] if url else remote[1] if remote else "".join(paths[:1])
    inner = _inner_invocation([*ssh, "--", destination, "copy"], command)
    login = _read_sshpass(inner) if inner.program == "sshpass" else _read_ssh(inner)
    reach = ClientCommand(login.place, login.passwords)
    local = [path for path in paths if not _REMOTE_PATH.fullmatch(path)]
    is_plain = command.program in _PLAIN_COPY and flags.keys() <= _PLAIN_COPY[command.program]
    # `ssh_transfer` copies one file or folder. With a slash at its end, rsync copies what is in the folder.
    is_one = len(paths) == 2 and len(local) == 1 and not re.search(r"[*?{]|/$", paths[0])
    # `host::module` is rsync's own daemon.
    if remote and not remote[2].startswith(":") and login.tool and is_plain and is_one:
        direction = "upload" if local[0] == paths[0] else "download"
        reach.tool = TRANSFER.name
        reach.arguments = {"direction": direction, "local_path": local[0], "remote_path": remote[2] or "."}
    return reach
