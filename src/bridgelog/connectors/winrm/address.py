r"""Reads `winrm://user@host:port`, where the user may be `DOMAIN\user` or `user@domain`."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from bridgelog.core.errors import UsageError
from bridgelog.vault.secret import Secret

SCHEME = "winrm://"
_PLACE = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>\w[\w.-]*))(?::(?P<port>[0-9]{1,5}))?(?:/wsman)?/?", re.IGNORECASE
)
_NAME = r'[^\x00-\x1f"/\\\[\]:;|=,+*?<>@]+'
_USER = re.compile(rf"{_NAME}(?:[\\@]{_NAME})?")


@dataclass(frozen=True, slots=True)
class WinRmAddress:
    user: str
    host: str
    port: int | None
    password: Secret | None

    @property
    def url(self) -> str:
        user = quote(self.user, safe="\\@$")
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{SCHEME}{user}@{host}{f':{self.port}' if self.port else ''}"


def parse_address(text: str) -> WinRmAddress:
    account, _, place = text.strip()[len(SCHEME) :].rpartition("@")
    user, _, password = map(unquote, account.partition(":"))
    if not _USER.fullmatch(user):
        raise _malformed("user name")
    if not (found := _PLACE.fullmatch(place)):
        raise _malformed("host or port")
    port = int(found["port"]) if found["port"] else None
    if port is not None and not 0 < port < 65536:
        raise UsageError("The target's port must be between 1 and 65535.")
    return WinRmAddress(user, found["name"] or found["ipv6"], port, Secret(password) if password else None)


def _malformed(part: str) -> UsageError:
    return UsageError(
        f"The target's {part} is missing or not valid. "
        r"Write winrm://user@host:port, winrm://user@domain@host or, in quotes, 'winrm://DOMAIN\user@host'."
    )
