"""Records how strong each connection's TLS is, so that a later login never accepts less."""

import hashlib
import json
import logging
from enum import StrEnum
from pathlib import Path

from bridgelog.host.files import write_atomically

_log = logging.getLogger(__name__)


class Tls(StrEnum):
    """Weakest first."""

    ABSENT = "absent"
    UNVERIFIED = "unverified"
    VERIFIED = "verified"

    @property
    def strength(self) -> int:
        return list(Tls).index(self)


class TlsRecord:
    """One connection's record, in a file of its own that is read at each login.

    A connection with no record accepts what its next login finds. A record with no level belongs to one that was
    saved without a login or now names another server, and whose weak TLS the human has therefore not accepted.
    """

    def __init__(self, folder: Path | None = None, name: str = "") -> None:
        """Without a folder, the record is kept in memory."""
        self._folder = folder
        self._name = name
        self._is_staged = folder is None
        self._staged: tuple[str, Tls | None] | None = None
        self._is_changed = False
        # What the last login through this object had.
        self.found: Tls | None = None

    def read(self, server: str) -> tuple[bool, Tls | None]:
        """Whether there is a record for this server, and its level."""
        entry = self._staged if self._is_staged else self._load(server)
        return (True, entry[1]) if entry and entry[0] == server else (False, None)

    def write(self, server: str, level: Tls | None) -> None:
        self._staged, self._is_changed = (server, level), True
        if not self._is_staged:
            try:
                self._store()
            except OSError as error:
                # A full disk must not keep anyone from the database. The next login tries again.
                _log.warning("Cannot record the TLS of %s: %s", self._name, error.strerror)

    def stage(self, server: str | None, *, afresh: bool) -> None:
        """Keeps changes in memory until `commit`, for a connection that is tested before it is saved."""
        if server:
            self._staged = (server, None) if afresh else self._load(server)
        self._is_staged, self._is_changed = True, afresh

    def accept_next(self) -> None:
        """Lets a staged connection that has had no login accept whatever its first one finds."""
        if self._staged and self._staged[1] is None:
            self._staged, self._is_changed = None, True

    def commit(self) -> None:
        # Otherwise it could undo what a login has recorded meanwhile.
        if self._is_changed:
            self._store()
        self._is_staged = False

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    @property
    def _path(self) -> Path:
        assert self._folder
        # A connection's name may hold a slash, or differ from another's only in case.
        return self._folder / f"{hashlib.sha256(self._name.encode()).hexdigest()[:32]}.json"

    def _load(self, server: str) -> tuple[str, Tls | None] | None:
        try:
            entry = json.loads(self._path.read_bytes())
            return server, Tls(entry["tls"]) if entry["tls"] and entry["server"] == server else None
        except FileNotFoundError:
            return None
        except (OSError, ValueError, LookupError, TypeError):
            # A damaged record must not weaken the connection.
            return server, None

    def _store(self) -> None:
        if not self._staged:
            self.remove()
            return
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        entry = {"connection": self._name, "server": self._staged[0], "tls": self._staged[1]}
        write_atomically(self._path, json.dumps(entry).encode())
