import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from bridgelog.home.layout import Home
from bridgelog.identity.directory import Directory

_PRIVATE = ["unshare", "--map-root-user", "--mount"]
_ON_A_SMALL_DISK = 'mount -t tmpfs -o size=16m none "$1" && exec "$0" -m tests.faults.small_disk "$1"'
_SYNCHRONOUS_FULL = 2


def test_the_controls_work_on_a_full_file_system_and_are_saved_later(tmp_path, pytestconfig):
    if not shutil.which("unshare") or subprocess.run([*_PRIVATE, "true"]).returncode:
        pytest.skip("It needs a mount namespace")
    command = [*_PRIVATE, "sh", "-c", _ON_A_SMALL_DISK, sys.executable, tmp_path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_each_commit_of_a_revocation_or_pause_is_synced(tmp_path):
    with closing(Directory(Home(tmp_path / "home")).database) as database:
        assert database.execute("PRAGMA synchronous").fetchone()[0] == _SYNCHRONOUS_FULL
