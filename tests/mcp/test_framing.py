"""What the relay does with batches and handshakes, line by line."""

import json
from subprocess import PIPE

import pytest

from tests.support.agent import LEGACY, MODERN

ENVELOPE = {
    "_meta": {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
}


class Pipe:
    def __init__(self, process):
        self._process = process

    def send(self, message, prefix=""):
        print(prefix + json.dumps(message), file=self._process.stdin, flush=True)

    def read(self):
        return json.loads(self._process.stdout.readline())

    def ask(self, message):
        self.send(message)
        return self.read()


@pytest.fixture
def pipe(served):
    with served.spawn("mcp", stdin=PIPE, stdout=PIPE, encoding="utf-8") as process:
        yield Pipe(process)


def request(request_id, method, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notice(name, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params}


def initialize(version):
    client = {"name": "plain", "version": "1"}
    return request(0, "initialize", protocolVersion=version, capabilities={}, clientInfo=client)


def run(request_id, command):
    return request(
        request_id, "tools/call", name="ssh_exec", arguments={"connection": "web", "command": command}
    )


def test_a_batch_is_answered_as_one_array(served, pipe):
    pipe.send(initialize("2025-03-26"), prefix="\N{BYTE ORDER MARK}")
    assert pipe.read()["result"]["protocolVersion"] == "2025-03-26"
    pipe.send([notice("initialized")])
    answers = pipe.ask([run(1, "echo one"), request("b", "ping"), 7, run(1, "echo again")])
    results = {each["id"]: each["result"] for each in answers if "result" in each}
    assert (results[1]["structuredContent"]["stdout"], results["b"]) == ("one\n", {})
    assert [each["error"]["code"] for each in answers if "error" in each] == [-32600] * 2
    assert "1 to 100" in pipe.ask([])["error"]["message"]

    pipe.send([run(1, "sleep 87"), request(3, "ping")])
    served.wait_for_call(lambda call: call["command"] == "sleep 87")
    pipe.send(notice("cancelled", requestId=True))
    assert pipe.ask(request(4, "ping"))["id"] == 4
    assert [each["id"] for each in pipe.ask(notice("cancelled", requestId=1))] == [3]


def test_a_client_that_has_probed_may_still_shake_hands(pipe):
    pipe.send(request("probe", "server/discover", **ENVELOPE))
    assert pipe.ask(initialize(LEGACY))["id"] == "probe"
    assert pipe.read()["result"]["protocolVersion"] == LEGACY
    pipe.send(notice("initialized"))
    assert pipe.ask(request(1, "tools/list"))["result"]["tools"]


def test_an_oversized_notification_does_not_end_the_calls_in_flight(served, pipe, gate):
    pipe.ask(initialize(LEGACY))
    pipe.send(notice("initialized"))
    pipe.send(run(1, gate.wait))
    pipe.send(notice("message", data="x" * (17 << 20)))
    assert pipe.ask(request(2, "ping"))["id"] == 2
    gate.open()
    assert pipe.read()["result"]["structuredContent"]["status"] == "ok"


def test_a_handshake_that_was_refused_is_not_given_to_the_next_daemon(served, pipe):
    tools = request(1, "tools/list", **ENVELOPE)
    pipe.ask(tools)
    assert "error" in pipe.ask(initialize(LEGACY))
    served.kill_daemon()
    assert pipe.ask(tools)["result"]["tools"]
