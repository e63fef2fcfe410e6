import socket
from contextlib import closing


def calls_of(served, folder):
    return [
        call for call in served.http.get("/api/journal").json()["calls"] if call["project"] == str(folder)
    ]


def test_a_call_shows_from_its_start_with_all_its_facts(served, gate, tmp_path):
    agent = served.agent("alice", cwd=tmp_path)
    script = f"echo first; {gate.wait}; exit 3"
    pending = agent.begin("ssh_exec", connection="web", command="bash -s", stdin=script, cwd="/tmp")
    live = served.wait_for_call(lambda call: call["output"] == "first\n")
    expected = {"agent": "alice", "command": "bash -s", "input": script, "cwd": "/tmp", "sudo": False}
    assert live | expected | {"status": "running", "duration_ms": None, "route": "bridge"} == live

    gate.open()
    reply = agent.reply(pending)
    [done] = calls_of(served, tmp_path)
    assert (done["id"], done["status"], done["exit_code"]) == (reply["id"], "error", 3)


def test_long_text_is_cut_and_the_cut_is_counted(served, tmp_path):
    command = "cat #" + "c" * 3000
    served.agent(cwd=tmp_path).call("ssh_exec", connection="web", command=command, stdin="i" * 99_999 + "!")
    [call] = calls_of(served, tmp_path)
    assert (call["command"], call["command_dropped"]) == (command[:2000], 1005)
    assert (call["input"], call["input_dropped"]) == ("i" * 2000, 98_000)
    assert (call["output"], call["output_dropped"]) == ("i" * 31_999 + "!", 68_000)


def test_a_project_keeps_120_calls_and_never_drops_a_running_one(served, gate, tmp_path):
    agent = served.agent(cwd=tmp_path)
    running = agent.call("ssh_exec", connection="web", command=gate.wait, wait=0)
    finished = [agent.call("ssh_exec", connection="web", command="true")["id"] for _ in range(125)]
    assert [call["id"] for call in calls_of(served, tmp_path)] == [running["id"], *finished[6:]]
    assert {"project": str(tmp_path), "connection": "web", "calls": 6} in served.json("journal")["dropped"]
    gate.open()


def test_updates_are_merged_and_the_last_is_never_lost(served, tmp_path):
    agent = served.agent(cwd=tmp_path)
    updates = []
    with closing(served.events()) as events:
        next(event for event in events if event[0] == "ready")
        agent.begin(
            "ssh_exec", connection="web", command="for i in $(seq 100); do echo $i; sleep 0.005; done"
        )
        for name, call in events:
            if name == "call" and call["project"] == str(tmp_path):
                updates.append(call)
                if call["status"] == "ok":
                    break
    assert "".join(call["output"] for call in updates).split() == [str(n) for n in range(1, 101)]
    assert len(updates) <= updates[-1]["duration_ms"] / 120 + 2


def test_a_viewer_that_never_reads_holds_up_no_call(served, tmp_path):
    agent = served.agent(cwd=tmp_path)
    cookie = "; ".join(f"{name}={value}" for name, value in served.http.cookies.items())
    with socket.socket() as viewer:
        viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        viewer.connect(("127.0.0.1", served.http.base_url.port))
        viewer.sendall(f"GET /api/events HTTP/1.1\r\nHost: localhost\r\nCookie: {cookie}\r\n\r\n".encode())
        assert viewer.recv(12) == b"HTTP/1.1 200"
        for _ in range(60):
            assert (
                agent.call("ssh_exec", connection="web", command="head -c 40000 /dev/zero")["status"] == "ok"
            )


def test_two_sessions_of_one_cli_have_different_names(served, tmp_path):
    for _ in range(2):
        served.agent(cwd=tmp_path, client="claude-code").call("ssh_exec", connection="web", command="true")
    first, second = calls_of(served, tmp_path)
    assert first["agent"] != second["agent"]
    assert first["agent"].startswith("Claude Code (")
    assert first["identity"] == second["identity"] == "claude-code"
