"""The daemon's life, from claiming its home to its last reply."""

import asyncio
import gc
import json
import logging
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from typing import Any

from bridgelog import __version__
from bridgelog.daemon import listeners
from bridgelog.daemon.agent_socket import AgentSocket
from bridgelog.daemon.http import HttpServer, browser_app, control_app
from bridgelog.daemon.mcp_http.door import McpDoor
from bridgelog.daemon.parts import Parts
from bridgelog.daemon.phone_door import PhoneDoor
from bridgelog.daemon.routes import phone
from bridgelog.daemon.routes.lifecycle import status_of
from bridgelog.daemon.strangers import bounded_http
from bridgelog.daemon.versions import refuse_newer_home
from bridgelog.home import crashes, environment, location
from bridgelog.home.files import write_atomically
from bridgelog.home.layout import Home
from bridgelog.home.ports import chosen_port

# macOS starts a process with 256, which 45 agents and their logins would use up.
_DESCRIPTORS = 8192
_LOGOUT_SECONDS = 3

logger = logging.getLogger(__name__)


def serve(home: Home, port: int | None, ready: Callable[[str], None]) -> None:
    """Runs until it is stopped. `ready` gets the web app's address."""
    refuse_newer_home(home)
    listeners.claim(home.create())
    if home.daemon_state.exists():
        # A crash left it. `stop --force` must never find a pid there that another program has by now.
        write_atomically(home.daemon_state, json.dumps({"pid": os.getpid()}).encode())
    variables = environment.for_daemon(home)
    if port is None:
        port = chosen_port(home)
    _shed_starter(home, variables)
    with listeners.listen_on_port(home, port) as listener:
        asyncio.run(_run(home, listener, ready))


def _shed_starter(home: Home, variables: dict[str, str]) -> None:
    """Makes the process the same whoever started it."""
    os.environ.clear()
    os.environ.update(variables)
    time.tzset()
    os.chdir(home.path)
    os.umask(0o022)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_DESCRIPTORS, hard)), hard))
    handler = RotatingFileHandler(home.daemon_log, maxBytes=crashes.LOG_BYTES, backupCount=1)
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler])
    threading.excepthook = lambda crash: logger.error("A thread crashed", exc_info=crash.exc_value)
    logging.getLogger("bridgelog").setLevel(logging.INFO)
    # The SDK logs a malformed message with its content, which may be a command or a secret.
    logging.getLogger("mcp").setLevel(logging.CRITICAL)


class _Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return crashes.describe(ei[1]) if ei[1] else ""


def _log_loop_error(_loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # asyncio's own report quotes the error's message, and a callback's arguments.
    logger.error("Event loop: %s", context["message"].partition("(")[0], exc_info=context.get("exception"))


async def _run(home: Home, port_listener: socket.socket, ready: Callable[[str], None]) -> None:
    asyncio.get_running_loop().set_exception_handler(_log_loop_error)
    parts = Parts(home, port_listener.getsockname()[1])
    mcp = McpDoor(parts)
    phone_door = PhoneDoor(parts)
    phone_routes = phone.routes(parts, phone_door)
    app = browser_app(parts, mcp, phone_routes)
    ports = [HttpServer(app, port_listener, bounded_http())]
    if address := parts.listen.host_and_port:
        tls = listeners.tls_context(parts.listen)
        ports.append(HttpServer(app, listeners.listen_on_address(*address), bounded_http(tls)))
    await parts.recorder.catch_up()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, parts.stop_requested.set)
    write_atomically(home.daemon_state, json.dumps(status_of(parts)).encode())
    # The agent socket opens last: whoever starts the daemon takes it as the sign that all is ready.
    doors: list[McpDoor | PhoneDoor | HttpServer | AgentSocket] = [
        mcp,
        *ports,
        phone_door,
        HttpServer(control_app(parts, phone_routes), listeners.listen_in_home(location.CONTROL_SOCKET)),
        AgentSocket(parts, listeners.listen_for_agents(home)),
    ]
    for door in doors:
        await door.start()
    parts.ledger.see_through(parts.catching_up.read_missed())
    parts.exporting.reload()
    # What exists by now lives as long as the daemon, and a full collection need not hold a call up for it.
    gc.freeze()
    logger.info("Bridgelog %s started at %s", __version__, parts.url)
    ready(parts.public_url or parts.url)

    await parts.stop_requested.wait()
    # Gone before the relays lose their link, so that they know this is a stop and not a crash.
    home.daemon_state.unlink(missing_ok=True)
    await parts.pipeline.close()
    parts.journal.close()
    for name in (location.shared_socket(str(home.path)) or location.AGENT_SOCKET, location.CONTROL_SOCKET):
        (home.path / name).unlink(missing_ok=True)
    await asyncio.gather(*(door.close() for door in doors))
    with suppress(TimeoutError):
        await asyncio.wait_for(parts.catalog.registry.close(), _LOGOUT_SECONDS)
    parts.exporting.close()
    await parts.ledger.close()
    parts.close()
    logger.info("Stopped")
