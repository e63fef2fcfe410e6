"""Makes a home through the command line, and keeps it with its databases compressed."""

import gzip
import shutil
import socket
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from bridgelog import __version__
from bridgelog.host.files import write_atomically
from tests.support.bridge import Bridge
from tests.telemetry import claude_rows

HOMES = Path(__file__).with_name("homes")
PASSWORD = "dummy-Frozen-41"
# For the names that Bridgelog takes from the machine.
_NEUTRAL = "example"
_FILES = ("config.toml", "vault.json", "vault.key", "ledger.key")
_KEPT_FOR_A_CENTURY = "".join(f"{kind}_days = 36500\n" for kind in ("ok", "error", "history", "ledger"))


def thaw(frozen, home):
    home.mkdir(mode=0o700)
    for path in frozen.iterdir():
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        write_atomically(home / path.name.removesuffix(".gz"), content)


def _use(bridge):
    bridge.env["LOGNAME"] = _NEUTRAL
    bridge.env["TZ"] = "UTC"
    bridge.run(
        "add", "shop", f"postgresql://app:{PASSWORD}@127.0.0.1:1/shop", "--mode", "read-only", "--no-check"
    )
    with open(bridge.home / "config.toml", "a") as config:
        config.write(f"\n[retention]\n{_KEPT_FOR_A_CENTURY}")
    bridge.run("agents", "add", "reporter", "--profile", "read-only")
    agent = bridge.agent(cwd="/")
    agent.call("connections_list")
    agent.call("db_query", connection="shop", sql="DELETE FROM orders")
    bridge.run("pause")
    bridge.run("stop")
    rows = claude_rows.prompt("frozen", "turn"), claude_rows.reply("frozen", "msg_1", 7)
    bridge.run("import", claude_rows.write(bridge.project / "frozen.jsonl", *rows))
    bridge.run("mark", "Frozen")
    bridge.run("export", "add", "audit", "http://127.0.0.1:1", "--machine", _NEUTRAL)


def _compacted(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("VACUUM")
    return path.read_bytes()


def freeze():
    with tempfile.TemporaryDirectory() as folder, Bridge(Path(folder).resolve()) as bridge:
        _use(bridge)
        files = {name: (bridge.home / name).read_bytes() for name in _FILES}
        databases = {path.name: _compacted(path) for path in bridge.home.glob("*.db")}
    for name, content in (files | databases).items():
        for private in (Path(folder).name, socket.gethostname(), str(Path.home())):
            assert private.encode() not in content, f"{name} holds {private!r}"
    files |= {f"{name}.gz": gzip.compress(content, mtime=0) for name, content in databases.items()}
    frozen = HOMES / __version__
    shutil.rmtree(frozen, ignore_errors=True)
    frozen.mkdir(parents=True)
    for name, content in files.items():
        (frozen / name).write_bytes(content)
    print(f"Wrote {frozen}")


if __name__ == "__main__":
    freeze()
