"""Where an OpenTelemetry exporter reaches this home, and with which token. No daemon need run."""

import json
import socket
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from bridgelog.core.calls import OWNER_ID
from bridgelog.core.errors import BridgelogError
from bridgelog.host import environment, location
from bridgelog.host.files import write_atomically
from bridgelog.host.home import Home
from bridgelog.host.sockets import DEFAULT_PORT, chosen_port
from bridgelog.identity.tokens import TelemetryTokens

_ANSWER_SECONDS = 10


class Exporter(NamedTuple):
    endpoint: str
    token: str

    @property
    def authorization(self) -> str:
        return f"Bearer {self.token}"

    @property
    def variables(self) -> dict[str, str]:
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.endpoint,
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization={quote(self.authorization)}",
        }


# A placeholder for a home that has no port or token yet.
UNKNOWN = Exporter("http://127.0.0.1:0", f"blt_0_{'0' * 64}")


def exporter_for(home: Home, *, read_only: bool = False) -> Exporter:
    if location.runs_as_other_user(str(home.path)):
        return _from_shared_daemon(home)
    tokens = TelemetryTokens(home)
    token = (tokens.existing(OWNER_ID) or UNKNOWN.token) if read_only else tokens.token(OWNER_ID)
    return Exporter(f"http://127.0.0.1:{_port(home, read_only=read_only)}", token)


def keep_port(home: Home, exporter: Exporter) -> None:
    """Makes later daemons take the port that is now in a CLI's settings, also if it came from `--port`."""
    port, recorded = exporter.endpoint.rpartition(":")[2], environment.recorded(home)
    is_kept = recorded.get("BRIDGELOG_PORT", str(DEFAULT_PORT)) in ("0", port)
    if not is_kept and not location.runs_as_other_user(str(home.path)):
        write_atomically(home.environment, json.dumps(recorded | {"BRIDGELOG_PORT": port}, indent=2).encode())


def _port(home: Home, *, read_only: bool) -> int:
    """Returns the running daemon's port, or else the one that the next daemon will take."""
    asked = DEFAULT_PORT if (chosen := chosen_port(home)) is None else chosen
    if home.daemon_state.exists() or asked == 0:
        with suppress(OSError, ValueError):
            return int(home.last_port.read_text())
    if asked == 0 and not read_only:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            asked = listener.getsockname()[1]
        write_atomically(home.create().last_port, str(asked).encode())
    return asked


def _from_shared_daemon(home: Home) -> Exporter:
    """Asks the shared daemon for the token. Only it has the key, and knows which person this OS user is."""
    answer = {"refused": "The shared daemon does not answer, and only it can give you a token for telemetry."}
    if link := location.connect_as_agent(str(home.path)):
        with socket.socket(fileno=link.detach()) as daemon, suppress(OSError, ValueError):
            daemon.settimeout(_ANSWER_SECONDS)
            daemon.sendall(b'{"kind":"exporter"}\n')
            answer = json.loads(daemon.makefile("rb").readline())
    if "refused" in answer:
        raise BridgelogError(answer["refused"])
    return Exporter(**answer)
