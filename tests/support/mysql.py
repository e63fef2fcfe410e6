"""A real MySQL server on loopback, or MariaDB where that is what `mysqld` is."""

import getpass
import shutil
import subprocess
import tempfile
from pathlib import Path

import pymysql
import pytest

from tests.support.certificates import make_certificate
from tests.support.postgres import Database
from tests.support.sshd import free_port


class Mysql(Database):
    scheme = "mysql"

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="mysql-", dir="/tmp")).resolve()
        self.port = free_port()
        self.certificate, key = make_certificate(self.folder)
        program = shutil.which("mysqld")
        assert program, "MySQL is not installed. Run scripts/test."
        program = Path(program).resolve()
        (self.folder / "init.sql").write_text(
            "CREATE DATABASE shop;\n"
            f"CREATE USER {self.user}@'127.0.0.1' IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO {self.user}@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        base = program.parent.parent
        common = [
            "--no-defaults",
            f"--user={getpass.getuser()}",
            f"--datadir={self.folder}/data",
            f"--basedir={base}",
        ]
        common += ["--innodb-flush-method=nosync", "--innodb-doublewrite=0", "--performance-schema=0"]
        if program.name == "mariadbd":
            setup = [base / "bin" / "mariadb-install-db", *common, "--skip-test-db"]
        else:
            setup = [program, *common, "--initialize-insecure", "--auto-generate-certs=0"]
        subprocess.run(setup, check=True, capture_output=True)
        serving = [
            f"--port={self.port}",
            "--bind-address=127.0.0.1",
            "--loose-mysqlx=0",
            "--skip-name-resolve",
        ]
        files = [f"--socket={self.folder}/socket", f"--init-file={self.folder}/init.sql", "--skip-log-bin"]
        tls = [f"--ssl-cert={self.certificate}", f"--ssl-key={key}"]
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                [program, *common, *serving, *files, *tls], stdout=log, stderr=log
            )
        self.wait_until_ready(pymysql.OperationalError)
        return self

    def connect(self):
        account = {"user": self.user, "password": self.password, "database": "shop"}
        return pymysql.connect(
            host="127.0.0.1", port=self.port, autocommit=True, ssl_disabled=True, **account
        )

    def running(self, text):
        return [row[0] for row in self.sql("SHOW FULL PROCESSLIST") if text in (row[7] or "")]

    def kill(self, session):
        self.sql(f"KILL {session}")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)


@pytest.fixture(scope="session")
def mysql():
    with Mysql() as server:
        yield server
