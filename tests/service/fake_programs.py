"""Programs that take the place of this machine's own, and record how they were called."""

import shlex
import shutil


class FakePrograms:
    def __init__(self, folder):
        self.folder = folder
        self._log = folder / "log"
        folder.mkdir()
        self._log.touch()
        self._log.chmod(0o666)
        # With this folder as the whole PATH, no real manager can be found.
        for name in ("env", "install", "ln", "mkdir", "rm"):
            (folder / name).symlink_to(shutil.which(name))

    def add(self, name, script=""):
        program = self.folder / name
        program.write_text(f'#!/bin/sh\necho {name} "$@" >> {shlex.quote(str(self._log))}\n{script}\n')
        program.chmod(0o755)

    def take_calls(self):
        calls = self._log.read_text().splitlines()
        self._log.write_text("")
        return calls
