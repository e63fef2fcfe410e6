"""One-time sign-in links, and the browsers and scripts that have used one.

Fetching a link changes nothing, since link checkers fetch it too. It gives credentials that contain the link's token,
and the first API request to present such credentials spends the link.

Browsers send a host's cookies to all of its ports. So a browser also gets a key, which the app keeps in its origin's
storage, and its cookie is worth nothing alone.
"""

import hmac
import sqlite3
import time
from dataclasses import dataclass
from typing import Self

from bridgelog.calls import Person
from bridgelog.identity.tokens import hash_of, new_token
from bridgelog.store.database import transaction

LINK_SECONDS = 10 * 60
# A link for someone else has to last until they read their messages.
INVITATION_SECONDS = 3 * 24 * 3600
SIGN_IN_SECONDS = 30 * 24 * 3600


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


class Browsers:
    """Links and sign-ins are stored, as hashes, so that they outlive a restart of the daemon."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def issue_link(self, person: Person, seconds: float) -> str:
        """Returns the token of a link that replaces the person's earlier one."""
        token = new_token()
        with transaction(self._database):
            self._replace_link(person, token, None, seconds, is_link=True)
        return token

    def link_holder(self, link_token: str) -> Person | None:
        """None for a link that is used, replaced, expired or made up."""
        link = self._find(link_token, is_link=True)
        return link.person if link else None

    def redeem_link(self, credentials: Credentials) -> Person | None:
        """Spends the link that the credentials came from, and makes them a sign-in."""
        person = self.link_holder(credentials.link_token)
        if person is None or not credentials.cookie or self.sign_in_of(credentials.cookie):
            return None
        key_hash = hash_of(credentials.key) if credentials.key else None
        with transaction(self._database):
            self._replace_link(person, credentials.cookie, key_hash, SIGN_IN_SECONDS, is_link=False)
        return person

    def sign_in_of(self, cookie: str) -> SignIn | None:
        return self._find(cookie, is_link=False)

    def sign_out(self, cookie: str) -> None:
        self._database.execute("DELETE FROM browsers WHERE token_hash = ?", (hash_of(cookie),))

    def _replace_link(
        self, person: Person, token: str, key_hash: bytes | None, seconds: float, *, is_link: bool
    ) -> None:
        now = time.time()
        self._database.execute(
            "DELETE FROM browsers WHERE expires_at <= ? OR (is_link AND person_id = ?)", (now, person.id)
        )
        row = (hash_of(token), person.id, is_link, now + seconds, key_hash)
        self._database.execute("INSERT INTO browsers VALUES (?, ?, ?, ?, ?)", row)

    def _find(self, token: str, *, is_link: bool) -> SignIn | None:
        row = self._database.execute(
            "SELECT id, name, key_hash FROM browsers JOIN people ON id = person_id "
            "WHERE token_hash = ? AND is_link = ? AND expires_at > ?",
            (hash_of(token), is_link, time.time()),
        ).fetchone()
        return SignIn(Person(row[0], row[1]), row[2]) if row else None
