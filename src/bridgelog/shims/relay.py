"""`bridgelog mcp`: forwards MCP lines between an agent's pipes and the daemon's socket.

It outlives the daemon. It answers the calls that a dead or frozen daemon does not, never sends a call twice, and
gives a new daemon the handshake that the client made with the old one.
"""

from __future__ import annotations

import _socket
import os
import select
import sys
import time

from bridgelog.core.errors import BridgelogError
from bridgelog.host import launcher, location
from bridgelog.host.relay_protocol import MESSAGE_BYTES, NOTE_KEY
from bridgelog.shims import responses
from bridgelog.shims.calls import STALLED, CallStates, ToolCall, UnrecordedCalls
from bridgelog.shims.responses import INVALID, Responses
from bridgelog.shims.wire import Lines, decode, encode, is_message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Any fixed id could be one of the client's.
_REPLAY_ID = os.urandom(8).hex()
# .NET and PowerShell put one before what they write to a pipe.
_BOM = b"\xef\xbb\xbf"
# How long replies are still passed on after the client closes its end, as a shell pipeline does at once.
_DRAIN_SECONDS = 1
# How long the daemon may take over a request that is not a tool call.
_REQUEST_SECONDS = 20
# While the daemon leaves this much unread, the client's next messages stay in their pipe.
_MOST_UNSENT = 4 * MESSAGE_BYTES

_ENDED_AT_ONCE = "Bridgelog's daemon ended as it was reached, so nothing ran. Try again."
_STOPPED = "The user stopped Bridgelog, so nothing ran. Ask them to run `bridgelog start`."


def parse_options(arguments: list[str]) -> dict[str, str] | None:
    """Parses the relay's arguments. Returns None if the full command line must print help or an error."""
    match arguments:
        case []:
            return {}
        case ["--agent", name]:
            return {"agent": name}
        case [option] if option.startswith("--agent="):
            return {"agent": option.removeprefix("--agent=")}
    return None


def run(agent: str | None = None) -> int:
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        print("bridgelog: The working folder was deleted. Start the agent in its project.", file=sys.stderr)
        return 1
    try:
        Relay(location.find_home(), agent, cwd).run()
    except (KeyboardInterrupt, BrokenPipeError):
        return 0
    return 0


class _Request:
    def __init__(self, message: dict[str, Any], call: ToolCall | None) -> None:
        self.message = message
        # None for a request that is not a tool call.
        self.call = call
        self.deadline = call.deadline_from_now() if call else time.monotonic() + _REQUEST_SECONDS
        # What the relay answered, once the deadline had passed.
        self.status: str | None = None


class Relay:
    def __init__(self, home: str, agent: str | None, cwd: str) -> None:
        self._home = home
        self._hello = {
            "kind": "mcp",
            "session": os.urandom(8).hex(),
            "agent": agent,
            "cwd": cwd,
        }
        self._link: _socket.socket | None = None
        self._from_daemon = Lines()
        self._unsent = bytearray()
        self._states = CallStates()
        self._has_connected = False
        self._has_only_probed = True
        # The client's `initialize`: while it waits for its answer, and once it is accepted.
        self._offered: dict[str, Any] | None = None
        self._initialize: dict[str, Any] | None = None
        # By request id: those that wait for the daemon, and those whose late answer is to be dropped.
        self._pending: dict[str | int, _Request] = {}
        self._overdue: dict[str | int, _Request] = {}
        self._unrecorded = UnrecordedCalls()
        self._responses = Responses()

    def run(self) -> None:
        from_client = Lines()
        while True:
            if not self._poll(client=len(self._unsent) < _MOST_UNSENT):
                continue
            if not (data := os.read(0, 65536)):
                break
            for line in from_client.feed(data):
                self._receive(line.removeprefix(_BOM))
        while self._link and (self._pending or self._unsent):
            if not any(select.select([self._link], self._to_write(), [], _DRAIN_SECONDS)):
                break
            self._poll()

    def _poll(self, *, client: bool = False) -> bool:
        """Waits for one event, and says whether the client can be read. With nothing pending, no timer runs."""
        now = time.monotonic()
        due = min((request.deadline for request in self._pending.values()), default=None)
        sources: list[Any] = [*([0] if client else []), *([self._link] if self._link else [])]
        timeout = None if due is None else max(0, due - now)
        readable, writable, _ = select.select(sources, self._to_write(), [], timeout)
        if self._link in readable:
            self._read_daemon()
            return False
        if writable:
            self._flush()
        # `now` is from before the link was found empty, so every note that was sent in time has been read.
        if due is not None and due <= now:
            self._expire_requests(now)
        return 0 in readable

    def _expire_requests(self, now: float) -> None:
        for request_id in [key for key, request in self._pending.items() if request.deadline <= now]:
            request = self._overdue[request_id] = self._pending.pop(request_id)
            if request.call:
                call_id, request.status, reason = self._states.reply_for(request.call, has_died=False)
                self._responses.result(request_id, responses.call_result(call_id, request.status, reason))
            elif request_id != _REPLAY_ID:
                self._answer_offline(request.message, None, f"{STALLED}.")

    def _receive(self, line: bytes) -> None:
        message = decode(line)
        if is_message(message):
            self._forward_to_daemon(message, line)
        elif message is None:
            self._responses.error(None, -32700, "Each line must be one JSON-RPC object, in UTF-8.")
        elif isinstance(message, list):
            for each in self._responses.open_batch(message, self._offered or self._initialize):
                self._forward_to_daemon(each, encode(each))
        else:
            self._responses.error(None, -32600, INVALID)

    def _forward_to_daemon(self, message: dict[str, Any], line: bytes) -> None:
        method, request_id, params = message.get("method"), message.get("id"), message.get("params")
        params = params if isinstance(params, dict) else {}
        if "method" not in message or request_id is None:
            if method == "notifications/cancelled" and type(params.get("requestId")) in (str, int):
                self._pending.pop(params["requestId"], None)
                self._responses.give(params["requestId"], None)
            if len(line) <= MESSAGE_BYTES:
                self._send(line)
            return
        message = message | {"params": params}
        call = ToolCall(params, len(line)) if method == "tools/call" else None
        if self._has_only_probed and method != "server/discover":
            self._has_only_probed = False
            if method == "initialize":
                self._drop_probed_link()
        try:
            self._connect()
        except BridgelogError as error:
            self._answer_offline(message, call, str(error))
            return
        request = _Request(message if call is None else {}, call)
        if call:
            line = self._unrecorded.stamp(call, message, request.deadline)
            self._states.add(call)
        if len(line) > MESSAGE_BYTES:
            self._responses.error(request_id, -32600, f"A message may have {MESSAGE_BYTES >> 20} MB.")
            return
        self._pending[request_id] = request
        if method == "initialize":
            self._offered = message
        self._send(line)

    def _answer_offline(self, message: dict[str, Any], call: ToolCall | None, problem: str) -> None:
        """Answers a request without the daemon."""
        print(f"bridgelog: {problem}", file=sys.stderr)
        method, request_id = message["method"], message["id"]
        if call:
            self._answer(request_id, call, "error", problem)
        elif (result := responses.result_of(method, message["params"], problem)) is None:
            self._responses.error(request_id, -32603, problem)
        else:
            self._responses.result(request_id, result)
            if method == "initialize":
                self._initialize = message

    def _drop_probed_link(self) -> None:
        """Closes a connection that was used only for `server/discover`.

        A client that times out on it falls back to `initialize`, which the SDK refuses on the same connection.
        """
        while self._link and self._pending:
            self._poll()
        if self._link:
            self._disconnect()

    def _connect(self) -> None:
        if self._link:
            return
        is_shared = location.shared_socket(self._home)
        link = self._connect_to_service() if is_shared else self._connect_to_own_daemon()
        link.setblocking(False)
        self._link, self._from_daemon, self._has_connected = link, Lines(), True
        if not is_shared:
            self._send(encode(self._hello))
        if self._link and self._initialize:
            self._pending[_REPLAY_ID] = _Request(self._initialize, None)
            self._send(encode(self._initialize | {"id": _REPLAY_ID}))
            while _REPLAY_ID in self._pending:
                self._poll()
            if _REPLAY_ID in self._overdue:
                self._disconnect()
                raise BridgelogError(f"{STALLED}, so nothing ran.")
            self._send(encode({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        if self._link is None:
            raise BridgelogError(_ENDED_AT_ONCE)

    def _connect_to_own_daemon(self) -> _socket.socket:
        link = location.connect_as_agent(self._home)
        if link is None:
            if self._has_connected and not os.path.exists(os.path.join(self._home, location.DAEMON_STATE)):
                raise BridgelogError(_STOPPED)
            launcher.ensure_daemon(self._home)
            link = location.connect_as_agent(self._home)
        if link is None:
            raise BridgelogError(_ENDED_AT_ONCE)
        return link

    def _connect_to_service(self) -> _socket.socket:
        from bridgelog.shims import file_proxy

        link = location.connect_as_agent(self._home)
        if link is None:
            raise BridgelogError(launcher.SERVICE_DOWN)
        link.settimeout(_REQUEST_SECONDS)
        file_proxy.start(link, self._home, self._hello)
        return link

    def _send(self, line: bytes) -> None:
        if self._link:
            self._unsent += line + b"\n"
            self._flush()

    def _to_write(self) -> list[_socket.socket]:
        return [self._link] if self._link and self._unsent else []

    def _flush(self) -> None:
        assert self._link
        try:
            del self._unsent[: self._link.send(self._unsent)]
        except BlockingIOError:
            return
        except OSError:
            # The daemon is gone. Its last notes and replies are still to be read, and then the link's end.
            self._unsent.clear()

    def _read_daemon(self) -> None:
        assert self._link
        try:
            data = self._link.recv(65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._disconnect()
        for line in self._from_daemon.feed(data):
            message = decode(line)
            if NOTE_KEY in message:
                self._states.take_note(message[NOTE_KEY])
            else:
                self._forward_to_client(message, line)

    def _forward_to_client(self, message: dict[str, Any], line: bytes) -> None:
        answered: Any = None if "method" in message else message.get("id")
        overdue = self._overdue.pop(answered, None)
        request = overdue or self._pending.pop(answered, None)
        call = request.call if request else None
        self._states.answered(call, message.get("result", {}))
        if call and "result" in message:
            self._unrecorded.confirm(call)
        if self._offered and answered == self._offered["id"]:
            self._initialize = self._offered if "result" in message else self._initialize
            self._offered = None
        if not overdue and answered != _REPLAY_ID:
            self._responses.give(answered, line)

    def _disconnect(self) -> None:
        """Closes the connection to the daemon, and answers every pending request."""
        assert self._link
        self._link.close()
        self._link = self._offered = None
        self._unsent.clear()
        self._pending.pop(_REPLAY_ID, None)
        for request in self._overdue.values():
            if request.call and request.status:
                self._unrecorded.add(request.call, request.status)
        for request_id, request in self._pending.items():
            if request.call:
                _, status, reason = self._states.reply_for(request.call, has_died=True)
                self._answer(request_id, request.call, status, reason)
            else:
                self._responses.error(request_id, -32603, "Bridgelog's daemon ended during this request.")
        self._pending, self._overdue, self._states = {}, {}, CallStates()

    def _answer(self, request_id: str | int, call: ToolCall, status: str, reason: str) -> None:
        self._unrecorded.add(call, status)
        self._responses.result(request_id, responses.call_result(call.id, status, reason))
