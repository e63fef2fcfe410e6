"""Stores OAuth client registrations. Anyone may register, so a registration grants nothing."""

import sqlite3

from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AnyUrl

from bridgelog.config.listen import is_loopback

# The most registrations to keep that nobody has authorized. The oldest is deleted first.
_MOST_UNUSED = 500
# A browser would run or open these itself, and not hand them to an app.
_BROWSER_SCHEMES = (
    "about",
    "blob",
    "data",
    "file",
    "filesystem",
    "ftp",
    "javascript",
    "vbscript",
    "ws",
    "wss",
)


class OAuthClient(OAuthClientInformationFull):
    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        # RFC 8252, 7.3: a native app listens on whichever port is free.
        registered = map(_without_port, self.redirect_uris or ())
        if redirect_uri and is_local(redirect_uri) and _without_port(redirect_uri) in registered:
            return redirect_uri
        return super().validate_redirect_uri(redirect_uri)

    def validate_scope(self, requested_scope: str | None) -> list[str] | None:
        """Accepts any scope, since only the profile decides what an agent may use."""
        return (requested_scope or "").split()


class OAuthClientStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, client_id: str) -> OAuthClient | None:
        row = self._database.execute(
            "SELECT metadata FROM oauth_clients WHERE id = ?", (client_id,)
        ).fetchone()
        return OAuthClient.model_validate_json(row[0]) if row else None

    def register(self, client: OAuthClientInformationFull) -> None:
        if not all(map(_is_safe, client.redirect_uris or ())):
            raise RegistrationError(
                "invalid_redirect_uri",
                "A redirect URI is https, http on loopback, or an app's own scheme, with no user or fragment.",
            )
        # A secret that anyone can get adds nothing to PKCE. The SDK answers with the record as changed here.
        client.token_endpoint_auth_method = "none"
        client.client_secret = client.client_secret_expires_at = None
        self._database.execute(
            "INSERT INTO oauth_clients VALUES (?, ?)", (client.client_id, client.model_dump_json())
        )
        self._database.execute(
            "DELETE FROM oauth_clients WHERE id IN (SELECT id FROM oauth_clients "
            "WHERE id NOT IN (SELECT client_id FROM oauth_sessions) ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            (_MOST_UNUSED,),
        )


def is_local(uri: AnyUrl) -> bool:
    return uri.scheme == "http" and is_loopback(uri.host or "")


def _is_safe(uri: AnyUrl) -> bool:
    if uri.fragment is not None or uri.username or uri.password:
        return False
    return is_local(uri) or uri.scheme not in ("http", *_BROWSER_SCHEMES)


def _without_port(uri: AnyUrl) -> tuple[str | None, ...]:
    return uri.scheme, uri.username, uri.password, uri.host, uri.path or "/", uri.query, uri.fragment
