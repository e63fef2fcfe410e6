"""Whether a saved connection leads where an `ssh` in an agent's own shell goes."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bridgelog.calls import CallFailure
from bridgelog.config.model import Connection
from bridgelog.connectors.clients import Fit, Place, is_same_host
from bridgelog.connectors.ssh.address import USUAL_PORT, Address, parse_address
from bridgelog.connectors.ssh.aliases import list_aliases
from bridgelog.connectors.ssh.config_files import Sources, user_config
from bridgelog.errors import BridgelogError
from bridgelog.home.files import version_of


@dataclass(frozen=True, slots=True)
class _Config:
    sources: Sources
    aliases: frozenset[str]
    resolved: dict[str, Place] = field(default_factory=dict)


class Matcher:
    def __init__(self) -> None:
        self._configs: dict[Path, _Config] = {}

    def fit(self, typed: Place, name: str, connection: Connection, *, resolve: bool) -> Fit:
        address = parse_address(connection.target)
        wanted, saved = typed, Place(address.host, address.port, address.user or "")
        if resolve:
            wanted = self._without_alias(typed, None)
            saved = self._without_alias(saved, connection.options.get("ssh_config"))
        port = saved.port or USUAL_PORT
        if is_same_host(wanted, saved, connection):
            if wanted.port not in (None, port):
                return Fit.ELSEWHERE
            serves = (wanted.port or USUAL_PORT) == port
        elif wanted == typed and typed.host in (name, address.host):
            serves = typed.port in (None, port)
        else:
            return Fit.ELSEWHERE
        return Fit.SERVES if serves and wanted.logs_in_as(saved) else Fit.SAME_HOST

    def _without_alias(self, place: Place, config: str | None) -> Place:
        """Only a name that the user's config lists is given to `ssh`, never what else an agent has typed."""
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

                    settings = resolve(Address(place.host), config)
                    known.resolved[place.host] = Place(settings.host, settings.port, settings.user)
                usual = known.resolved[place.host]
                return replace(usual, port=place.port or usual.port, user=place.user or usual.user)
        return place
