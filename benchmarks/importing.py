"""`bridgelog import` on a generated history of Claude Code, beside a bare parse of the same files."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

import msgspec
import psutil

from benchmarks.timing import Table, compare, interleave, judge
from tests.support.bridge import COMMAND, Bridge

MEGABYTES = 500
# In 17 MB of real sessions, the test fixtures of github.com/marot/spotter. The generated ones must come near.
REAL_DENSITY = "124 events and 608 lines"

_BARE_PARSE = """
import msgspec, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    with path.open("rb") as file:
        for line in file:
            msgspec.json.decode(line)
"""
_SOURCE = "".join(
    f'    if order.total > {n}:\n        log("large order → %s", order.id)\n' for n in range(4_000)
)
_HOOK = "${CLAUDE_PROJECT_DIR}/.claude/hooks/check.sh"
_COMMANDS = (
    "git status --short",
    "cd api && pytest -q tests/test_{}.py 2>&1 | tail -20",
    "grep -rn 'order_{}' src | head",
    "npm run build",
    "ls -la src/part_{}",
    "git add -A && git commit -m 'Mend part {}'",
)


class _Session:
    """Has the rows of a real transcript: a row for each block, results twice over, and bookkeeping between."""

    def __init__(self, dice: random.Random, totals: Counter[str]) -> None:
        self._dice, self._totals = dice, totals
        self.id = self._id()
        self._folder = f"/home/developer/projects/shop/worktrees/project-{dice.randrange(12)}"
        self.at = time.time() - dice.uniform(1, 90) * 86_400

    def rows(self) -> Iterator[dict[str, Any]]:
        for _ in range(self._dice.randint(1, 12)):
            turn = self._id()
            yield self._row("user", promptId=turn, message={"role": "user", "content": self._text(5)})
            for _ in range(self._dice.randint(1, 25)):
                yield from self._step(turn)

    def _step(self, turn: str) -> Iterator[dict[str, Any]]:
        dice = self._dice
        call, name = (
            f"toolu_{self._id()}",
            dice.choice(("Bash", "Bash", "Read", "Read", "Edit", "mcp__db__query")),
        )
        arguments = {"file_path": f"{self._folder}/part_{dice.randrange(999)}.py"}
        output = self._text(7.3)
        details = {"stdout": output, "stderr": "", "interrupted": False}
        if name == "Bash":
            arguments = {
                "command": dice.choice(_COMMANDS).format(dice.randrange(999)),
                "description": "Run it",
            }
        elif name == "Edit":
            arguments |= {"old_string": self._text(5.5), "new_string": self._text(6)}
            output, details = "The file has been updated.", arguments | {"originalFile": self._text(9)}
        usage = {
            "input_tokens": dice.randrange(400),
            "cache_creation_input_tokens": dice.randrange(3_000),
            "cache_read_input_tokens": dice.randrange(150_000),
            "output_tokens": dice.randrange(900),
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": 0},
            "service_tier": "standard",
        }
        self._totals.update(requests=1, tool_calls=1, output_tokens=usage["output_tokens"])
        blocks = [
            {"type": "thinking", "thinking": self._text(6), "signature": dice.randbytes(400).hex()},
            {"type": "text", "text": self._text(5)},
            {"type": "tool_use", "id": call, "name": name, "input": arguments},
        ]
        message = {
            "id": f"msg_{self._id()}",
            "role": "assistant",
            "model": "claude-sonnet-4-5",
            "usage": usage,
        }
        request = f"req_{self._id()}"
        for block in blocks[dice.randrange(3) :]:
            yield self._row("assistant", requestId=request, message=message | {"content": [block]})
        yield from self._progress(call, name)
        block = {
            "type": "tool_result",
            "tool_use_id": call,
            "content": output,
            "is_error": dice.random() < 0.05,
        }
        yield self._row(
            "user", promptId=turn, message={"role": "user", "content": [block]}, toolUseResult=details
        )

    def _progress(self, call: str, name: str) -> Iterator[dict[str, Any]]:
        """Two thirds of the real rows, and a third of their bytes, tell of hooks and of running commands."""
        reports: list[dict[str, Any]] = [
            {"type": "hook_progress", "hookEvent": event, "hookName": f"{event}:{name}", "command": _HOOK}
            for event in ("PreToolUse", "PostToolUse")
            for _ in range(self._dice.randint(2, 3))
        ]
        for second in range(self._dice.randint(0, 6) if name == "Bash" else 0):
            output = self._text(5.3)
            reports.append(
                {
                    "type": "bash_progress",
                    "output": output,
                    "fullOutput": output,
                    "elapsedTimeSeconds": second,
                }
            )
        for data in reports:
            yield self._row("progress", seconds=0.1, data=data, toolUseID=call, parentToolUseID=call)

    def _row(self, kind: str, seconds: float = 2, **fields: Any) -> dict[str, Any]:
        self.at += self._dice.expovariate(1 / seconds)
        return {
            "parentUuid": self._id(),
            "isSidechain": False,
            **fields,
            "type": kind,
            "uuid": self._id(),
            "timestamp": datetime.fromtimestamp(self.at, UTC),
            "userType": "external",
            "cwd": self._folder,
            "sessionId": self.id,
            "version": "2.1.358",
            "gitBranch": "mend-orders",
            "slug": "quietly-mending-the-orders",
        }

    def _id(self) -> str:
        return str(UUID(bytes=self._dice.randbytes(16)))

    def _text(self, log_of_median_length: float) -> str:
        return _SOURCE[: int(self._dice.lognormvariate(log_of_median_length, 1.1)) + 1]


def write_history(folder: Path, megabytes: int) -> Counter[str]:
    dice, totals = random.Random(0), Counter[str]()
    folder.mkdir()
    while totals["bytes"] < megabytes * 10**6:
        session = _Session(dice, totals)
        lines = [msgspec.json.encode(row) + b"\n" for row in session.rows()]
        size = (path := folder / f"{session.id}.jsonl").write_bytes(b"".join(lines))
        os.utime(path, (session.at, session.at))
        totals.update(bytes=size, lines=len(lines), files=1)
    return totals


def _peak_megabytes(bridge: Bridge, folder: Path) -> float:
    """Of all its processes together."""
    peak = 0
    with bridge.spawn("import", folder, stdout=subprocess.DEVNULL) as running:
        importer = psutil.Process(running.pid)
        while running.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in (importer, *importer.children())))
            time.sleep(0.02)
    return peak / 10**6


def measure() -> list[Table]:
    with tempfile.TemporaryDirectory() as scratch, Bridge(Path(scratch)) as bridge:
        folder, new_home = Path(scratch, "history"), Path(scratch, "new-home")
        totals = write_history(folder, MEGABYTES)
        # History is at rest. Otherwise the import's own syncs would wait for these files.
        os.sync()
        peak = _peak_megabytes(bridge, folder)
        [found] = bridge.json("stats", "--since", "all")["rows"]
        assert all(found[name] == totals[name] for name in ("requests", "tool_calls", "output_tokens"))

        def run(*argv: str, home: Path = bridge.home) -> None:
            env = bridge.env | {"BRIDGELOG_HOME": str(home)}
            subprocess.run([*argv, folder], env=env, check=True, stdout=subprocess.DEVNULL)

        contenders = {
            "msgspec, parsing only": lambda: run(sys.executable, "-c", _BARE_PARSE),
            "`import`": lambda: run(*COMMAND, "import", home=new_home),
            "`import`, with nothing new": lambda: run(*COMMAND, "import"),
        }
        timings = interleave(
            contenders, rounds=7, warm_up=0, tidy=lambda: shutil.rmtree(new_home, ignore_errors=True)
        )
    floor = "msgspec, parsing only"
    verdict = judge(f"under 300 MB of memory, where the peak was {peak:.0f} MB", peak < 300)
    title = (
        f"{MEGABYTES} MB: {totals['files']:,} files, {totals['lines']:,} lines, {found['events']:,} events"
    )
    density = (
        f"A megabyte has {found['events'] / MEGABYTES:.0f} events and {totals['lines'] / MEGABYTES:.0f} lines. "
        f"One of real sessions has {REAL_DENSITY}."
    )
    return [compare(title, timings, baseline=floor, verdict=f"{verdict} {density}")]
