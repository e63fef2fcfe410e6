"""A system service installed under a scratch root, with agents that run as unused uids. Needs root on Linux."""

import json
import os
import pwd
import shlex
import shutil
import site
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.fake_programs import FakePrograms
from tests.support.agent import DEADLINE, Agent

ACCOUNT = "nobody"
ALICE, OTHER_USER = 54321, 54322


def as_user(uid):
    return [shutil.which("setpriv"), f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


class Machine:
    def __init__(self, root):
        if os.geteuid() != 0 or not shutil.which("setpriv"):
            pytest.skip("The boundary between OS users needs root on Linux, for throw-away uids")
        root.chmod(0o755)
        self.root = root
        self.home = root / "var/lib/bridgelog-home/.bridgelog"
        self.socket = root / "var/lib/bridgelog/agent.sock"
        self.uid = pwd.getpwnam(ACCOUNT).pw_uid
        self.python = self._install_code()
        self.programs = FakePrograms(root / "bin")
        self.programs.add("systemctl")
        self.programs.add("useradd")
        self.programs.add("sudo", f'shift 2; exec {shlex.join(as_user(self.uid))} "$@"')
        self.env = {
            "PATH": str(self.programs.folder),
            "HOME": str(root),
            "LANG": "C.UTF-8",
            # As on macOS, keyring picks a keychain that the service's user cannot use.
            "PYTHON_KEYRING_BACKEND": "keyring.backends.macOS.Keyring",
        }
        self._agents = []
        self.daemon = None

    def _install_code(self):
        """This Python may lie in root's home, so the system's is tried too, with the same packages."""
        for base in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
            if os.path.exists(base):
                folder = self.root / f"opt/{len(base)} 100%"
                subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
                (packages,) = folder.glob("lib/*/site-packages")
                (packages / "tested.pth").write_text(
                    f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
                )
                check = "from bridgelog.host.service.plans import obstacle; exit(obstacle())"
                argv = [*as_user(self.uid), folder / "bin/python", "-I", "-c", check]
                if subprocess.run(argv, capture_output=True).returncode == 0:
                    return str(folder / "bin/python")
        pytest.skip("Needs a Python and a checkout that root owns and other users can read")

    def run(self, *argv, code=0, env=None, input=""):
        env = self.env | (env or {})
        done = subprocess.run(
            argv, env=env, cwd="/", input=input, capture_output=True, text=True, timeout=DEADLINE
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def install(self, *flags):
        flags = ("--system", "--user", ACCOUNT, "--root", self.root, "--port", "0", *flags)
        return self.run(
            self.python, "-m", "bridgelog", "service", "install", *flags, env={"SUDO_USER": str(ALICE)}
        )

    def owner(self, *args, **options):
        return self.run(self.root / "usr/local/bin/bridgelog-owner", *args, **options)

    def owner_json(self, *args):
        return json.loads(self.owner(*args, "--json").stdout)

    def start(self):
        """Does what systemd would with the unit."""
        lines = (
            (self.root / "etc/systemd/system/bridgelog.service").read_text().replace("%%", "%").splitlines()
        )
        unit = dict(line.split("=", 1) for line in lines if "=" in line)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.bind(f"\0{self.root}")
            manager.settimeout(DEADLINE)
            environment = ["env", *shlex.split(unit["Environment"]), f"NOTIFY_SOCKET=@{self.root}"]
            user = as_user(pwd.getpwnam(unit["User"]).pw_uid)
            self.daemon = subprocess.Popen(
                [*user, *environment, *shlex.split(unit["ExecStart"])], env=self.env
            )
            assert manager.recv(100) == b"READY=1"

    def home_of(self, uid):
        """Closed to the daemon. It holds a repository, and the link that a socket in an unusual place needs."""
        home = self.root / f"home/{uid}"
        if not home.exists():
            for folder in (".bridgelog", "shop/.git", "shop/src"):
                (home / folder).mkdir(parents=True)
            (home / ".bridgelog/agent.sock").symlink_to(self.socket)
            for path in (home, *home.rglob("*")):
                os.lchown(path, uid, uid)
            home.chmod(0o700)
        return home

    def agent(self, uid):
        home = self.home_of(uid)
        argv = [*as_user(uid), self.python, "-E", "-P", "-m", "bridgelog", "mcp"]
        self._agents.append(agent := Agent(argv, {"HOME": str(home)}, home / "shop/src"))
        return agent

    def give_to_daemon(self, source):
        copy = Path(shutil.copy(source, self.home.parent))
        os.chown(copy, self.uid, -1)
        return copy

    def close(self):
        for agent in self._agents:
            agent.kill()
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait()
