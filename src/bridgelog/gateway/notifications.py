"""Notifies the user that a call is held. No notification includes the command, since a lock screen may show it."""

import asyncio
import html
import json
import sys
import urllib.request
from asyncio.subprocess import DEVNULL
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError

from bridgelog.connectors.catalog import Catalog
from bridgelog.gateway.request import Request
from bridgelog.host import environment
from bridgelog.telemetry.export.credentials import is_loopback

_TITLE = "Bridgelog: approval needed"
# Calls that are held within this time of a notice get none of their own.
_QUIET_SECONDS = 3
# Calls that are held within this time of a remote notice share the next one.
_REMOTE_QUIET_SECONDS = 10
_REMOTE_TEXT = "A call waits for your answer."
_POST_SECONDS = 10
_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


class DesktopNotifier:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._sending: asyncio.Task[None] | None = None

    def announce(self, request: Request) -> None:
        if self._catalog.config().approvals.notify and (self._sending is None or self._sending.done()):
            text = f"{request.call.session.name} waits for your answer on {request.target.name}."
            self._sending = asyncio.create_task(self._send(text))

    async def _send(self, text: str) -> None:
        if sys.platform == "darwin":
            argv = ["osascript", "-e", _APPLESCRIPT, _TITLE, text]
        else:
            argv = ["notify-send", "--app-name=Bridgelog", "--", _TITLE, html.escape(text, quote=False)]
        # A machine without a desktop has no such program, and the web app and `watch` still show the call.
        with suppress(OSError):
            variables = environment.for_daemon(self._catalog.home)
            process = await asyncio.create_subprocess_exec(
                *argv, env=variables, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
            )
            try:
                await asyncio.sleep(_QUIET_SECONDS)
            finally:
                if process.returncode is None:
                    process.kill()


class RemoteNotifier:
    """Posts to a webhook or an ntfy topic. Someone else may run either, so the text names no agent or connection."""

    def __init__(
        self, catalog: Catalog, phone_url: Callable[[], str | None], report: Callable[[str | None], None]
    ) -> None:
        self._catalog = catalog
        self._phone_url = phone_url
        self._report = report
        self._is_due = False
        self._sending: asyncio.Task[None] | None = None

    def announce(self) -> None:
        approvals = self._catalog.config().approvals
        if approvals.webhook or approvals.ntfy:
            self._is_due = True
            if self._sending is None or self._sending.done():
                self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._is_due:
            self._is_due = False
            notices, proxy = self._notices(), self._catalog.config().approvals.proxy
            faults = await asyncio.gather(*(asyncio.to_thread(_post, *notice, proxy) for notice in notices))
            self._report(" ".join(filter(None, faults)) or None)
            await asyncio.sleep(_REMOTE_QUIET_SECONDS)

    def _notices(self) -> list[tuple[str, str, bytes, dict[str, str]]]:
        approvals, link = self._catalog.config().approvals, self._phone_url()
        notices = []
        if approvals.webhook:
            # Slack and Mattermost show `text`, and Discord `content`.
            text = f"{_TITLE}. {_REMOTE_TEXT}"
            body = json.dumps({"event": "call_held", "text": text, "content": text, "url": link}).encode()
            notices.append(("webhook", approvals.webhook, body, {"Content-Type": "application/json"}))
        if approvals.ntfy:
            headers = {"Title": _TITLE, "Priority": "high"} | ({"Click": link} if link else {})
            notices.append(("ntfy", approvals.ntfy, _REMOTE_TEXT.encode(), headers))
        return notices


def _post(setting: str, url: str, body: bytes, headers: dict[str, str], proxy: str | None) -> str | None:
    """Posts one notification. Returns the error, if any, without the URL, which is often the receiver's password."""
    request = urllib.request.Request(url, body, headers | {"User-Agent": "Bridgelog"})
    is_local = is_loopback(url)
    # With None, urllib takes the proxy of macOS's settings.
    proxies = {} if is_local else dict.fromkeys(("http", "https"), proxy) if proxy else None
    opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
    try:
        with opener.open(request, timeout=_POST_SECONDS) as response:
            if response.url != request.full_url:
                # urllib follows a redirect with a GET, which succeeds and tells nobody.
                raise HTTPException("it redirects, so give the URL that it leads to")
    except (OSError, HTTPException) as error:
        fault = f"The last notice of a held call did not reach `{setting}` of [approvals]: {error}."
        if proxy or is_local or isinstance(error, HTTPError | HTTPException):
            return fault
        return f"{fault} If this machine needs a proxy, set `proxy` there."
    return None
