"""A real PgBouncer on loopback, in transaction mode, in front of a `Postgres`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.postgres import Database
from tests.support.sshd import free_port


class PgBouncer(Database):
    """With one backend, so that every client gets the one that the last client used."""

    scheme = "postgresql"

    def __init__(self, postgres, connect_query="SELECT 1"):
        self._backend = f"host=127.0.0.1 port={postgres.port} connect_query='{connect_query}'"

    def __enter__(self):
        program = shutil.which("pgbouncer")
        assert program, "PgBouncer is not installed. Run scripts/test."
        self.folder = Path(tempfile.mkdtemp(prefix="pgbouncer-", dir="/tmp")).resolve()
        self.folder.chmod(0o755)
        self.port = free_port()
        (self.folder / "users").write_text(f'"{self.user}" "{self.password}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\nshop = {self._backend}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        # It refuses to run as root.
        user = ["--user", "nobody"] if os.geteuid() == 0 else []
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                [program, *user, "pgbouncer.ini"], cwd=self.folder, stdout=log, stderr=log
            )
        self.wait_until_ready(psycopg.OperationalError)
        return self

    def connect(self):
        return psycopg.connect(self.url(query="?sslmode=disable"), autocommit=True, prepare_threshold=None)

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)
