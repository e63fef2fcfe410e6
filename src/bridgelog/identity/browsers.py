"""Stores one-time sign-in links, and the sign-ins of the browsers and scripts that have used one.

Fetching a link does not use it up, since link checkers fetch it too. It returns credentials that contain the link's
token, and the first API request with those credentials redeems the link.

Browsers send a host's cookies to all of its ports. So a browser also gets a key, which the app keeps in its origin's
storage, and the cookie alone is not enough.
"""

import hmac
import sqlite3
import time
from dataclasses import dataclass
from typing import NamedTuple, Self

from bridgelog.core.calls import Person
from bridgelog.identity.people import People
from bridgelog.identity.tokens import hash_of, new_token
from bridgelog.store.retried_writes import Saver

LINK_SECONDS = 10 * 60
# A link for someone else has to last until they read their messages.
INVITATION_SECONDS = 3 * 24 * 3600
SIGN_IN_SECONDS = 30 * 24 * 3600

_MOST_UNUSED_COOKIES = 100
_KEY = "browsers"
_SELECT = "SELECT token_hash, person_id, is_link, expires_at, key_hash FROM browsers"


@dataclass(frozen=True, slots=True)
class Credentials:
    cookie: str
    # A script has none.
    key: str = ""

    @classmethod
    def for_link(cls, link_token: str, *, is_browser: bool) -> Self:
        secret = new_token(f"{link_token}.")
        return cls(new_token(), secret) if is_browser else cls(secret)

    @property
    def link_token(self) -> str:
        return (self.key or self.cookie).rpartition(".")[0]


@dataclass(frozen=True, slots=True)
class SignIn:
    person: Person
    key_hash: bytes | None

    def accepts_key(self, key: str) -> bool:
        return self.key_hash is None or hmac.compare_digest(self.key_hash, hash_of(key))

    def accepts_signature(self, path: str, signature: str) -> bool:
        """A signature replaces the key where a browser cannot send a header, and is good for one path."""
        if self.key_hash is None:
            return True
        expected = hmac.new(self.key_hash, path.encode(), "sha256").hexdigest()
        return hmac.compare_digest(expected.encode(), signature.encode())


class _Row(NamedTuple):
    token_hash: bytes
    person_id: int
    # True for a link, and for a script's cookie that has yet to spend one.
    is_link: bool
    expires_at: float
    # Of a browser's key; or, for such a cookie, of its link's token.
    key_hash: bytes | None


class Browsers:
    """Links and sign-ins are stored, as hashes, so that they outlive a restart of the daemon.

    They also work on a full disk, where a human may have to sign in to stop an agent.
    """

    def __init__(self, database: sqlite3.Connection, saver: Saver, people: People) -> None:
        self._database = database
        self._saver = saver
        self._people = people
        # The whole table, while the saver is waiting to write it.
        self._unsaved: dict[bytes, _Row] = {}

    def issue_link(self, person: Person, seconds: float) -> str:
        """Returns the token of a link that replaces the person's earlier one."""
        token = new_token()
        kept = [row for row in self._rows() if not row.is_link or row.key_hash or row.person_id != person.id]
        self._save([*kept, _Row(hash_of(token), person.id, True, time.time() + seconds, None)])
        return token

    def person_for_link(self, link_token: str) -> Person | None:
        """Returns the person whom a link signs in, or None if it is used, replaced, expired or unknown."""
        link = self._find(link_token, is_link=True)
        return link.person if link and link.key_hash is None else None

    def keep_cookie(self, person: Person, credentials: Credentials) -> None:
        """Lets a script make its first request after its link has expired or been replaced, unless it was spent."""
        rows = self._rows()
        unused = sorted(
            (row for row in rows if row.is_link and row.key_hash), key=lambda row: -row.expires_at
        )
        link_hash, expires_at = hash_of(credentials.link_token), time.time() + SIGN_IN_SECONDS
        new = _Row(hash_of(credentials.cookie), person.id, True, expires_at, link_hash)
        self._save([*set(rows).difference(unused[_MOST_UNUSED_COOKIES - 1 :]), new])

    def person_to_sign_in(self, credentials: Credentials) -> Person | None:
        """Returns the person whom the credentials would sign in, if their link has not been redeemed."""
        link_hash = hash_of(credentials.link_token)
        kept = self._find(credentials.cookie, is_link=True)
        return (
            kept.person
            if kept and kept.key_hash == link_hash
            else self.person_for_link(credentials.link_token)
        )

    def redeem_link(self, credentials: Credentials) -> Person | None:
        """Spends the link that the credentials came from, and makes them a sign-in."""
        person = self.person_to_sign_in(credentials)
        if person is None or not credentials.cookie or self.sign_in_of(credentials.cookie):
            return None
        link_hash = hash_of(credentials.link_token)
        key_hash = hash_of(credentials.key) if credentials.key else None
        kept = [row for row in self._rows() if link_hash not in (row.token_hash, row.key_hash)]
        new = _Row(hash_of(credentials.cookie), person.id, False, time.time() + SIGN_IN_SECONDS, key_hash)
        self._save([*kept, new])
        return person

    def sign_in_of(self, cookie: str) -> SignIn | None:
        return self._find(cookie, is_link=False)

    def sign_out(self, cookie: str) -> None:
        token_hash = hash_of(cookie)
        self._save([row for row in self._rows() if row.token_hash != token_hash])

    def _rows(self) -> list[_Row]:
        if _KEY in self._saver:
            return list(self._unsaved.values())
        return [_Row(*row) for row in self._database.execute(_SELECT)]

    def _save(self, rows: list[_Row]) -> None:
        self._unsaved = {row.token_hash: row for row in rows if row.expires_at > time.time()}
        self._saver.save(_KEY, self._write)

    def _write(self) -> None:
        self._database.execute("DELETE FROM browsers")
        self._database.executemany("INSERT INTO browsers VALUES (?, ?, ?, ?, ?)", self._unsaved.values())

    def _find(self, token: str, *, is_link: bool) -> SignIn | None:
        if _KEY in self._saver:
            row = self._unsaved.get(hash_of(token))
        else:
            saved = self._database.execute(f"{_SELECT} WHERE token_hash = ?", (hash_of(token),)).fetchone()
            row = _Row(*saved) if saved else None
        if row is None or row.is_link != is_link or row.expires_at <= time.time():
            return None
        person = self._people.find(row.person_id)
        return SignIn(person, row.key_hash) if person else None
