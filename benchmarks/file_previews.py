"""How long the card of a deletion takes for a folder of 100,000 files."""

import os
import tempfile
import time
from pathlib import Path

from benchmarks.ssh_clients import bridge_to
from benchmarks.timing import Table, judge
from tests.support.sshd import Sshd

FILES = 100_000
MOST_SECONDS = 3
COMMANDS = ["rm -r logs", "rm logs/*", "find logs -name '*.log' -delete", "mv logs old"]


def measure() -> list[Table]:
    rows, is_met = [], True
    with tempfile.TemporaryDirectory() as folder, Sshd() as server, bridge_to(server, server.port) as bridge:
        (logs := Path(folder, "logs")).mkdir()
        for number in range(FILES):
            os.close(os.open(logs / f"{number}.log", os.O_CREAT))
        agent = bridge.agent()
        agent.call("ssh_exec", connection="box", command="true")
        for command in COMMANDS:
            start = time.perf_counter()
            held = agent.call("ssh_exec", connection="box", command=command, cwd=folder, wait=0)["id"]
            effect = bridge.http.get(f"/api/approvals/{held}").json()["effect"]
            seconds = time.perf_counter() - start
            bridge.run("deny", held)
            is_met &= seconds <= MOST_SECONDS and (effect["files"] == FILES or not effect["exact"])
            exact = "exact" if effect["exact"] else "partial"
            rows.append([f"`{command}`", f"{seconds:.2f}", f"{effect['files']:,}, {exact}"])
    verdict = judge(f"ready, or said to be partial, within {MOST_SECONDS} s", is_met)
    return [Table([f"The card for {FILES:,} files", "Seconds", "Files counted"], rows, verdict)]
