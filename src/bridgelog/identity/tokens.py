"""Makes, hashes and parses bearer tokens, including those that may only send telemetry.

A telemetry token is derived from the home's key and the person's id, so `env` and `setup` always give the same one,
with or without a daemon. Deleting the key revokes them all.
"""

import hashlib
import hmac
import re
import secrets

from bridgelog.host.files import key_in
from bridgelog.host.home import Home


def new_token(prefix: str = "") -> str:
    return prefix + secrets.token_urlsafe(32)


def hash_of(token: str) -> bytes:
    # A token has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).digest()


def bearer_token(authorization: str) -> str | None:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


_TOKEN = re.compile("blt_([0-9]{1,9})_[0-9a-f]{64}")


class TelemetryTokens:
    def __init__(self, home: Home) -> None:
        self._home = home

    def token(self, person_id: int) -> str:
        return _derive(key_in(self._home.create().telemetry_key), person_id)

    def existing(self, person_id: int) -> str | None:
        try:
            return _derive(self._home.telemetry_key.read_bytes(), person_id)
        except FileNotFoundError:
            return None

    def person_id(self, token: str) -> int | None:
        if not (match := _TOKEN.fullmatch(token)):
            return None
        person_id = int(match[1])
        return person_id if hmac.compare_digest(token, self.existing(person_id) or "") else None


def _derive(key: bytes, person_id: int) -> str:
    return f"blt_{person_id}_{hmac.digest(key, str(person_id).encode(), 'sha256').hex()}"
