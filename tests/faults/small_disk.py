"""A small file system that a test can really fill."""

import subprocess
import sys
from contextlib import suppress

import pytest

_NAMESPACE = ["unshare", "--map-root-user", "--mount"]
_MOUNT_AND_RUN = 'mount -t tmpfs -o size=12m none "$1" && exec "$0" -c "$2" "$1"'


def on_a_small_disk(scenario, folder):
    """Runs `scenario(folder)`, a module's function, in a process that has its own file system mounted there."""
    if sys.platform != "linux" or subprocess.run([*_NAMESPACE, "true"], capture_output=True).returncode:
        pytest.skip("Mounting needs a Linux user namespace")
    name = scenario.__name__
    code = f"import pathlib, sys; from {scenario.__module__} import {name}; {name}(pathlib.Path(sys.argv[1]))"
    command = [*_NAMESPACE, "sh", "-c", _MOUNT_AND_RUN, sys.executable, folder, code]
    done = subprocess.run(command, capture_output=True, text=True, cwd=__file__.rpartition("/tests/")[0])
    assert done.returncode == 0, done.stderr


def fill(folder):
    """Returns the file that takes all the room."""
    with suppress(OSError):
        (folder / "filler").write_bytes(bytes(13 << 20))
    return folder / "filler"
