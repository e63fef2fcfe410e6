"""`kill -9`, and a full disk, in the middle of a write to the home."""

import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from bridgelog.core.errors import BridgelogError
from bridgelog.host.home import Home
from bridgelog.store.database import open_database, open_for_reading
from bridgelog.vault.vault import Vault
from tests.support.agent import DEADLINE
from tests.support.bridge import COMMAND

_KILLED_AS_IT_REPLACES = """
import os, runpy, sys
name = sys.argv.pop(1)
sys.addaudithook(lambda event, args: event == "os.rename" and str(args[1]).endswith(name) and os.kill(os.getpid(), 9))
runpy.run_module("bridgelog", run_name="__main__")
"""
_KILLED_AS_IT_MIGRATES = """
import os, pathlib, sqlite3, sys
from bridgelog.store.database import open_database
class Doomed(sqlite3.Connection):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.execute("PRAGMA cache_size = 1")
        self.create_function("die", 0, lambda: os.kill(os.getpid(), 9))
connect = sqlite3.connect
sqlite3.connect = lambda *args, **options: connect(*args, factory=Doomed, **options)
open_database(pathlib.Path(sys.argv[1]), sys.argv[2:])
"""
FIRST = "CREATE TABLE t (n); INSERT INTO t VALUES (1), (2)"
SECOND = "ALTER TABLE t ADD pad; UPDATE t SET n = n * 10, pad = zeroblob(200000)"


def adding(name):
    return ["add", name, "postgresql://app@127.0.0.1:1/shop", "--password-stdin", "--no-check"]


def numbers(path):
    with closing(sqlite3.connect(path)) as database:
        return [n for (n,) in database.execute("SELECT n FROM t")]


def test_a_save_that_is_killed_or_finds_no_room_loses_nothing(bridge):
    bridge.run(*adding("first"), input="dummy-one\n")
    config = (bridge.home / "config.toml").read_bytes()

    def add(command, **options):
        options |= {"env": bridge.env, "capture_output": True, "text": True, "timeout": DEADLINE}
        done = subprocess.run([*command, *adding("second")], input="dummy-lost\n", **options)
        assert (bridge.home / "config.toml").read_bytes() == config
        assert Vault(Home(bridge.home)).secret("first", "password").reveal() == "dummy-one"
        return done

    for name in ("vault.json", "config.toml"):
        assert add([sys.executable, "-P", "-c", _KILLED_AS_IT_REPLACES, name]).returncode == -signal.SIGKILL
    full = add(COMMAND, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    assert full.returncode == 1
    assert full.stderr.startswith(f"bridgelog: Cannot write {bridge.home}")

    bridge.run(*adding("second"), input="dummy-two\n")
    assert Vault(Home(bridge.home)).values() == {"dummy-one", "dummy-two"}


@pytest.fixture
def old(tmp_path):
    open_database(tmp_path / "old.db", [FIRST]).close()
    return tmp_path / "old.db"


def test_a_migration_takes_a_backup_first(old):
    assert not list(old.parent.glob("*backup*"))
    open_for_reading(old, [FIRST, SECOND]).close()
    backup = old.with_name("old.db.v1.backup")
    assert (numbers(old), numbers(backup)) == ([10, 20], [1, 2])
    assert backup.stat().st_mode & 0o777 == 0o600
    open_database(backup, [FIRST]).close()


def test_without_a_backup_there_is_no_migration(old):
    old.with_name("old.db.v1.backup").mkdir()
    with pytest.raises(BridgelogError, match="not upgraded without a backup"):
        open_database(old, [FIRST, SECOND])
    assert numbers(old) == [1, 2]


def test_a_migration_that_is_killed_is_undone_and_then_done_once(old):
    argv = [sys.executable, "-P", "-c", _KILLED_AS_IT_MIGRATES, old, FIRST, SECOND, "SELECT die()"]
    assert subprocess.run(argv).returncode == -signal.SIGKILL
    assert old.with_name("old.db-wal").stat().st_size > 200_000
    open_database(old, [FIRST]).close()
    assert numbers(old) == [1, 2]
    open_database(old, [FIRST, SECOND, "SELECT 1"]).close()
    assert numbers(old) == [10, 20]


def test_opening_a_database_again_does_not_cost_the_first_connection_its_writes(old):
    def count_elsewhere():
        script = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('SELECT n FROM t'))"
        return subprocess.check_output([sys.executable, "-c", script, old]).count(b"(")

    with closing(open_database(old, [FIRST])) as first:
        first.execute("INSERT INTO t VALUES (3)")
        open_database(old, [FIRST]).close()
        assert count_elsewhere() == 3
        first.execute("INSERT INTO t VALUES (4)")
        assert count_elsewhere() == 4
