"""Where the phone's listener is, and the URL at which a phone finds it."""

import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from pydantic import HttpUrl

from bridgelog.core.errors import BridgelogError, UsageError

DEFAULT_PORT = 7433
_LOOPBACK = "127.0.0.1"
_EVERY_INTERFACE = ("0.0.0.0", "::")


@dataclass(frozen=True, slots=True)
class PhoneAddress:
    host: str
    port: int
    # The tunnel or proxy in front of the listener, if there is one.
    proxy_url: str | None

    @classmethod
    def chosen(cls, listen: str | None, url: str | None, before: Self | None) -> Self:
        """Applies the options to the previous address. An empty `url` removes the proxy.

        What is not given is kept, so that paired phones still connect. Only `listen` widens the bind.
        A first tunnel narrows it from every interface to loopback.
        """
        proxy_url = before.proxy_url if before else None
        if url is not None:
            proxy_url = _checked_url(url.strip())
        if listen:
            return cls(*_host_and_port(listen.strip()), proxy_url)
        if before is None:
            return cls(_LOOPBACK if proxy_url else "0.0.0.0", DEFAULT_PORT, proxy_url)
        narrows = proxy_url and not before.proxy_url and before.host == "0.0.0.0"
        return cls(_LOOPBACK if narrows else before.host, before.port, proxy_url)

    @property
    def listen(self) -> str:
        return _joined(self.host, self.port)

    @property
    def is_https(self) -> bool:
        return (self.proxy_url or "").startswith("https://")

    @property
    def path(self) -> str:
        return urlsplit(self.proxy_url or "/").path

    def page_url(self) -> str:
        if self.proxy_url:
            return self.proxy_url
        return f"http://{_joined(_lan_address() if self.host in _EVERY_INTERFACE else self.host, self.port)}/"


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _host_and_port(text: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.port is not None and parts.netloc == text and "@" not in text:
            return parts.hostname, parts.port
    raise UsageError(f"The address to listen on must be HOST:PORT, such as 127.0.0.1:{DEFAULT_PORT}.")


def _checked_url(text: str) -> str | None:
    if not text:
        return None
    with suppress(ValueError):
        url = HttpUrl(text)
        if url.username is None and url.password is None and url.query is None and url.fragment is None:
            # The page names its files relative to itself, so its path must be a folder's.
            return str(url).rstrip("/") + "/"
    raise UsageError(
        "The URL must start with https:// or http://, and have no login, query or fragment. "
        "It may have a path, as in https://laptop.example.com/bridgelog."
    )


def _lan_address() -> str:
    """The source address of the default route. Connecting a UDP socket sends nothing."""
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect(("192.0.2.1", 9))
            return str(probe.getsockname()[0])
    except OSError as error:
        raise BridgelogError(
            f"This machine's address on the network is not known ({error.strerror}). Give it with --listen."
        ) from error
