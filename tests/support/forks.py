"""Runs `bridgelog` in forks of a process that has done the imports, which are most of a start's cost.

A fork runs the real entry point with the caller's arguments, environment, folder and descriptors.
"""

import gc
import json
import multiprocessing
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module

import bridgelog
from bridgelog.__main__ import main
from bridgelog.host import launcher, location

# An interpreter reads these once, as it starts.
_READ_AT_START = ("LANG", "LC_", "LD_", "PYTHON")


class ForkServer:
    """Starts when it is first used, and ends with this process at the latest."""

    def __init__(self, env):
        self._folder = tempfile.TemporaryDirectory()
        self._address = os.path.join(self._folder.name, "forks")
        self._env = env | {"HOME": self._folder.name}
        self._listener = socket.create_server(self._address, family=socket.AF_UNIX)
        self._process = None
        self._starting = threading.Lock()

    def suits(self, env):
        names = (name for name in env | self._env if name.startswith(_READ_AT_START))
        return all(env.get(name) == self._env.get(name) for name in names)

    def run(self, args, *, env, cwd, input, timeout):
        """As `subprocess.run` with captured text."""
        with ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3)]
            files[0].write(input or "")
            files[0].seek(0)
            with self._starting:
                self._start()
            link = stack.enter_context(_ask(self._address, args, env, cwd, [each.fileno() for each in files]))
            answers = stack.enter_context(link.makefile())
            pid = int(answers.readline())
            link.settimeout(timeout)
            try:
                code = int(answers.readline())
            except BaseException:
                # A fork has a session of its own, which neither Ctrl-C nor a test's timeout reaches.
                os.kill(pid, signal.SIGKILL)
                raise
            for each in files:
                each.seek(0)
            return subprocess.CompletedProcess(args, code, files[1].read(), files[2].read())

    def start_daemon(self, *, env, cwd, timeout):
        """Does what a relay is about to. If it fails, the relay tries again and reports why."""
        self.run(None, env=env, cwd=cwd, input="", timeout=timeout)

    def _start(self):
        if self._process is None:
            with self._listener:
                descriptor = self._listener.fileno()
                argv = [sys.executable, "-P", __file__, str(descriptor)]
                self._process = subprocess.Popen(
                    argv, env=self._env, cwd=self._folder.name, stdin=subprocess.PIPE, pass_fds=[descriptor]
                )

    def close(self):
        self._listener.close()
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._folder.cleanup()


def _ask(address, args, env, cwd, descriptors):
    """The link answers with the fork's pid, and then with its exit code."""
    link = socket.socket(socket.AF_UNIX)
    link.connect(address)
    socket.send_fds(link, [b"."], descriptors)
    link.sendall(json.dumps([args, env, str(cwd)]).encode())
    link.shutdown(socket.SHUT_WR)
    return link


def _serve(listener):
    gc.disable()
    _import_everything()
    # The collector would touch every page, and so make each fork copy them.
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as link:
            if os.fork() == 0:
                try:
                    _supervise(listener, link)
                finally:
                    os._exit(0)


def _import_everything():
    for module in pkgutil.walk_packages(bridgelog.__path__, "bridgelog."):
        # The fork that needs a broken module reports it.
        with suppress(Exception):
            import_module(module.name)
    for name in ("multiprocessing.popen_fork", "rich.console", "rich.table", "keyring", "typer._adapters"):
        import_module(name)


def _supervise(listener, link):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    descriptors = socket.recv_fds(link, 1, 4)[1]
    request = json.load(link.makefile())
    fork = multiprocessing.get_context("fork").Process(target=_run, args=(listener, descriptors, *request))
    fork.start()
    for descriptor in [0, 1, 2, *descriptors]:
        os.close(descriptor)
    listener.close()
    with suppress(BrokenPipeError):
        link.sendall(b"%d\n" % fork.pid)
    fork.join()
    link.sendall(b"%d\n" % fork.exitcode)


def _run(listener, descriptors, args, env, cwd):
    os.execve = partial(_fork_daemon, listener.getsockname())
    listener.close()
    sys.stdin.close()
    os.setsid()
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
    for descriptor in descriptors:
        os.close(descriptor)
    sys.stdin = os.fdopen(0, errors=sys.__stdin__.errors, newline="\n", closefd=False)
    sys.stdout = os.fdopen(1, "w", errors=sys.__stdout__.errors, closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors=sys.__stderr__.errors, closefd=False)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    if args is not None:
        sys.argv = ["bridgelog", *args]
        main()
    elif not location.shared_socket(home := location.find_home()):
        launcher.ensure_daemon(home)


def _fork_daemon(address, _python, argv, env):
    """Stands in for the launcher's last step, where it would become a new interpreter."""
    _ask(address, argv[argv.index("serve") :], env, os.getcwd(), [0, 1, 2, 3])
    os._exit(0)


if __name__ == "__main__":
    # The listener takes number 3, so the descriptors that a fork is sent all arrive above their places.
    os.dup2(int(sys.argv[1]), 3)
    os.closerange(4, int(sys.argv[1]) + 1)
    _serve(socket.socket(fileno=3))
